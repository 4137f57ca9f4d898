//! A client of the API server, and what its errors mean to a user.

use anyhow::{Context, anyhow};
use corelane_auth::tls;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::{Api, Client, api::PostParams};

use super::{connection, kubeconfig::Kubeconfig};
use crate::{exit::Exit, name};

#[derive(Clone)]
pub(crate) struct Cluster {
    pub(crate) client: Client,
    pub(crate) url: String,
    /// The one that the command is about.
    pub(crate) namespace: String,
    kubeconfig: Kubeconfig,
}

impl Cluster {
    pub(crate) async fn load(
        kubeconfig: &Kubeconfig,
        namespace: Option<&str>,
    ) -> anyhow::Result<Self> {
        tls::install_provider();
        let config = kubeconfig.config().await.map_err(|error| {
            // The lines after a parser's first quote the file, which holds credentials.
            let error = error.to_string();
            let cause = error.lines().next().unwrap_or_default();
            Exit::Usage.because(format!("cannot use the kubeconfig: {cause}"))
        })?;
        let namespace = name::label(namespace.unwrap_or(&config.default_namespace));
        Ok(Self {
            namespace: namespace.map_err(|rule| anyhow!("the context's namespace: {rule}"))?,
            url: (config.cluster_url.to_string().trim_end_matches('/')).to_owned(),
            client: connection::client(config).context("cannot use the kubeconfig")?,
            kubeconfig: kubeconfig.clone(),
        })
    }

    /// The start of a command that we suggest.
    pub(crate) fn kubectl(&self) -> String {
        format!("kubectl{}", self.kubeconfig.flags("--context"))
    }

    /// The start of a Helm command that we suggest.
    pub(super) fn helm(&self) -> String {
        format!("helm{}", self.kubeconfig.flags("--kube-context"))
    }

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
