//! Chooses a cluster as kubectl does.

use std::{env, io::ErrorKind, path::PathBuf};

use kube::{
    Config,
    config::{self, KubeConfigOptions, KubeconfigError},
};

use super::shell::shell_word;

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct Kubeconfig {
    /// Go to the cluster of this context
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Go to the cluster in this file, in place of $KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

impl Kubeconfig {
    pub(crate) fn is_named(&self) -> bool {
        self.context.is_some() || self.kubeconfig.is_some()
    }

    /// These options again, so that a command which we suggest goes to the same cluster.
    /// Programs differ in what they call `--context`.
    pub(crate) fn flags(&self, context: &str) -> String {
        let file = (self.kubeconfig.iter()).map(|it| ("--kubeconfig", it.display().to_string()));
        let flags = file.chain(self.context.clone().map(|it| (context, it)));
        (flags.map(|(flag, value)| format!(" {flag} {}", shell_word(&value)))).collect()
    }

    pub(super) async fn config(&self) -> Result<Config, KubeconfigError> {
        let listed = env::var_os("KUBECONFIG");
        let present = (listed.iter().flat_map(env::split_paths)).filter(|path| path.exists());
        let present = present.map(config::Kubeconfig::read_from);
        let file = match &self.kubeconfig {
            Some(path) => config::Kubeconfig::read_from(path),
            // kubectl skips the listed files that are missing, where kube fails.
            None => (present.reduce(|first, next| first?.merge(next?)))
                .unwrap_or_else(config::Kubeconfig::read),
        };
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        match file {
            // A pod has none.
            Err(error) if is_absence(&error) && !self.is_named() && listed.is_none() => {
                Config::incluster().map_err(|_| error)
            }
            file => Config::from_custom_kubeconfig(file?, &options).await,
        }
    }
}

fn is_absence(error: &KubeconfigError) -> bool {
    match error {
        KubeconfigError::ReadConfig(cause, _) => cause.kind() == ErrorKind::NotFound,
        error => matches!(error, KubeconfigError::FindPath),
    }
}
