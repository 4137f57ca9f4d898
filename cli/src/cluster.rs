//! The API server that a kubeconfig names. Its credential goes nowhere else.

mod account;
mod connection;
mod installation;
mod kubeconfig;
mod pods;

use anyhow::Context;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::{Api, Client, api::PostParams};

pub(crate) use self::{
    account::{Account, Purpose, Token},
    installation::Installation,
    kubeconfig::Kubeconfig,
    pods::{AgentPod, AgentPods, is_ready},
};
use crate::exit::Exit;

#[derive(Clone)]
pub(crate) struct Cluster {
    pub(crate) client: Client,
    pub(crate) url: String,
    /// The one that the command is about.
    pub(crate) namespace: String,
    kubeconfig: Kubeconfig,
}

impl Cluster {
    /// The start of a command that we suggest.
    pub(crate) fn kubectl(&self) -> String {
        format!("kubectl{}", self.kubeconfig.flags("--context"))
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

/// Users paste the commands that we suggest.
fn shell_word(text: &str) -> String {
    let is_plain = |char: char| char.is_ascii_alphanumeric() || "-_.:/@".contains(char);
    match !text.is_empty() && text.chars().all(is_plain) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
