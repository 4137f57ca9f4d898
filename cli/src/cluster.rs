//! The API server that a kubeconfig names. Its credential goes nowhere else.

mod account;
mod installation;
mod pods;

use std::{env, path::PathBuf};

use anyhow::{Context, anyhow};
use corelane_access::tls;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::{
    Api, Client, Config,
    api::PostParams,
    config::{self, KubeConfigOptions, KubeconfigError},
};

pub(crate) use self::{
    account::Account,
    installation::Installation,
    pods::{AgentPod, AgentPods, is_ready},
};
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

#[derive(Clone)]
pub(crate) struct Cluster {
    pub(crate) client: Client,
    pub(crate) url: String,
    /// The one that the command is about.
    pub(crate) namespace: String,
}

impl Kubeconfig {
    pub(crate) fn is_named(&self) -> bool {
        self.context.is_some() || self.kubeconfig.is_some()
    }

    /// These options again, for a command that we suggest.
    pub(crate) fn flags(&self) -> String {
        let file = (self.kubeconfig.iter()).map(|it| ("kubeconfig", it.display().to_string()));
        let flags = file.chain(self.context.clone().map(|it| ("context", it)));
        (flags.map(|(flag, value)| format!(" --{flag} {}", shell_word(&value)))).collect()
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
            client: config.try_into().context("cannot use the kubeconfig")?,
        })
    }

    async fn config(&self) -> Result<Config, KubeconfigError> {
        let file = match &self.kubeconfig {
            Some(path) => config::Kubeconfig::read_from(path),
            None => config::Kubeconfig::read(),
        };
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        let is_wanted = self.is_named() || env::var_os("KUBECONFIG").is_some();
        match file {
            // A pod has none.
            Err(absent @ (KubeconfigError::FindPath | KubeconfigError::ReadConfig(..)))
                if !is_wanted =>
            {
                Config::incluster().map_err(|_| absent)
            }
            file => Config::from_custom_kubeconfig(file?, &options).await,
        }
    }
}

impl Cluster {
    /// The error of a request, with its exit code.
    pub(crate) fn failure(&self, error: kube::Error) -> anyhow::Error {
        let url = &self.url;
        match error {
            kube::Error::Api(status) => match status.code {
                401 => Exit::Access.because(format!("{url} refuses the kubeconfig's credential")),
                403 => Exit::Access.because(status.message),
                404 => Exit::NotFound.because(status.message),
                400 | 422 => Exit::Usage.because(status.message),
                429 | 500.. => Exit::Retry.because(status.message),
                _ => Exit::Failed.because(status.message),
            },
            kube::Error::Auth(error) => Exit::Access.because(format!("cannot log in: {error}")),
            error => {
                let cause = anyhow::Error::from(error).root_cause().to_string();
                // The TLS error's type is lost on its way here.
                let exit = match cause.contains("certificate") {
                    true => Exit::Access,
                    false => Exit::Retry,
                };
                exit.because(format!("cannot reach the API server at {url}: {cause}"))
            }
        }
    }

    /// Who the API server takes us for.
    pub(crate) async fn user(&self) -> anyhow::Result<String> {
        let api = Api::all(self.client.clone());
        let review = (api.create(&PostParams::default(), &SelfSubjectReview::default())).await;
        let status = review.map_err(|error| self.failure(error))?.status;
        (status.and_then(|status| status.user_info?.username)).context("the user has no name")
    }
}

/// The HTTP status with which the API server refused.
pub(crate) fn status_of(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// Users paste the commands that we suggest.
fn shell_word(text: &str) -> String {
    let is_plain = |char: char| char.is_ascii_alphanumeric() || "-_.:/@".contains(char);
    match !text.is_empty() && text.chars().all(is_plain) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
