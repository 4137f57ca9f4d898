//! Chooses a cluster as kubectl does.

use std::{env, io::ErrorKind, path::PathBuf};

use anyhow::{Context, anyhow};
use corelane_auth::tls;
use kube::{
    Config,
    config::{self, KubeConfigOptions, KubeconfigError},
};

use super::{Cluster, connection, shell_word};
use crate::{exit::Exit, name};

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

    pub(crate) async fn load(&self, namespace: Option<&str>) -> anyhow::Result<Cluster> {
        tls::install_provider();
        let config = self.config().await.map_err(|error| {
            // The lines after a parser's first quote the file, which holds credentials.
            let error = error.to_string();
            let cause = error.lines().next().unwrap_or_default();
            Exit::Usage.because(format!("cannot use the kubeconfig: {cause}"))
        })?;
        let namespace = name::label(namespace.unwrap_or(&config.default_namespace));
        Ok(Cluster {
            namespace: namespace.map_err(|rule| anyhow!("the context's namespace: {rule}"))?,
            url: (config.cluster_url.to_string().trim_end_matches('/')).to_owned(),
            client: connection::client(config).context("cannot use the kubeconfig")?,
            kubeconfig: self.clone(),
        })
    }

    async fn config(&self) -> Result<Config, KubeconfigError> {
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
