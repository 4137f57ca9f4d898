//! The agents' pods, and port-forwards to them that open no port here.

use std::{io, sync::Arc};

use anyhow::Context;
use corelane_auth::{Dialer, Stream};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;

use super::{
    api::status_of,
    installation::{Installation, PORT},
    shell::shell_word,
};
use crate::{exit::Exit, program::PLUGIN};

/// Nearly always enough to find a ready one, where there may be thousands.
const SAMPLE: u32 = 8;

pub(crate) struct AgentPods {
    installation: Arc<Installation>,
    node: Option<String>,
}

#[derive(Clone)]
pub(crate) struct AgentPod {
    installation: Arc<Installation>,
    name: String,
    pub(crate) node: String,
    is_ready: bool,
}

impl AgentPods {
    /// Those of one node, or of all.
    pub(crate) fn new(installation: &Installation, node: Option<String>) -> Self {
        let installation = installation.clone().into();
        Self { installation, node }
    }

    /// Those that run, ready or not.
    pub(crate) async fn all(&self) -> anyhow::Result<Vec<AgentPod>> {
        self.list(None).await
    }

    pub(crate) async fn some_ready(&self) -> anyhow::Result<Vec<AgentPod>> {
        let mut pods = self.list(Some(SAMPLE)).await?;
        if !pods.iter().any(|pod| pod.is_ready) {
            pods = self.all().await?;
        }
        pods.retain(|pod| pod.is_ready);
        Ok(pods)
    }

    pub(crate) fn none(&self, state: &str) -> anyhow::Error {
        let location = self.node.as_deref().unwrap_or("any node");
        Exit::Retry.because(format!(
            "no agent is {state} on {location}: try `{PLUGIN} doctor`"
        ))
    }

    async fn list(&self, limit: Option<u32>) -> anyhow::Result<Vec<AgentPod>> {
        let installation = &self.installation;
        let on_node = (self.node.as_ref()).map(|node| format!(",spec.nodeName={node}"));
        let mut wanted = ListParams::default()
            .labels(&installation.selector("agent"))
            .fields(&format!(
                "status.phase=Running{}",
                on_node.unwrap_or_default()
            ));
        wanted.limit = limit;
        let pods = installation.pods(&wanted).await?.into_iter();
        let agent = |pod: Pod| {
            Some(AgentPod {
                installation: installation.clone(),
                is_ready: is_ready(&pod) && pod.metadata.deletion_timestamp.is_none(),
                name: pod.metadata.name?,
                node: pod.spec?.node_name?,
            })
        };
        Ok(pods.filter_map(agent).collect())
    }
}

impl AgentPod {
    /// The outer error is the way there's, and the inner one the handshake's.
    pub(crate) async fn forward(
        &self,
        dialer: &Dialer,
        address: &str,
    ) -> anyhow::Result<io::Result<Stream>> {
        let pods = self.installation.api::<Pod>();
        let mut forward = match pods.portforward(&self.name, &[PORT]).await {
            Ok(forward) => forward,
            Err(error) => return Err(self.installation.explain(error, "pods/portforward").await),
        };
        let taken = forward.take_stream(PORT).zip(forward.take_error(PORT));
        let (stream, complaint) = taken.context("the port-forward has no stream")?;
        tokio::select! {
            biased;
            Some(complaint) = complaint => Err(Exit::Retry.because(complaint)),
            stream = dialer.secure(stream, address) => Ok(stream),
        }
    }
}

impl Installation {
    pub(crate) async fn pods(&self, wanted: &ListParams) -> anyhow::Result<Vec<Pod>> {
        match self.api::<Pod>().list(wanted).await {
            Ok(pods) => Ok(pods.items),
            Err(error) => Err(self.explain(error, "the list of pods").await),
        }
    }

    async fn explain(&self, error: kube::Error, wanted: &str) -> anyhow::Error {
        match status_of(&error) {
            Some(403) => {}
            // The pod has just gone, or does not run.
            Some(400 | 404) => return Exit::Retry.because(self.cluster.failure(error)),
            _ => return self.cluster.failure(error),
        }
        let (name, namespace) = (&self.name, &self.namespace);
        let user = self.cluster.user().await.unwrap_or("USER".to_owned());
        // A binding's name may hold nearly anything but these.
        let binding = shell_word(&format!("{name}-connect-{}", user.replace(['/', '%'], "-")));
        Exit::Access.because(format!(
            "you may not get {wanted} in {namespace}, which is the way to the agents\n\
             Give --addr for a way of your own, or have a cluster admin run:\n  \
             {} create rolebinding {binding} --namespace {namespace} --role {name}-connect \
             --user {}",
            self.cluster.kubectl(),
            shell_word(&user)
        ))
    }
}

pub(crate) fn is_ready(pod: &Pod) -> bool {
    let conditions = pod.status.iter().flat_map(|status| &status.conditions);
    (conditions.flatten()).any(|it| it.type_ == "Ready" && it.status == "True")
}
