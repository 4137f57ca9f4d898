//! The agents that a command talks to: a standalone node, or those of a cluster.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use corelane_lab::text::printable;
use futures::{StreamExt, stream};
use tokio::time::timeout;
use tonic::{Code, Status};

use super::{Channel, Connector, Refusal};
use crate::{
    cluster::{Account, AgentPods, Cluster},
    exit::Exit,
    program::PLUGIN,
};

/// Each takes a connection to the API server, and one from there to a kubelet.
const AGENTS_AT_ONCE: usize = 16;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
/// A dead node's pod looks ready for a while.
const AGENTS_TO_TRY: usize = 3;

#[derive(Clone)]
pub(crate) struct Destination(Arc<Inner>);

struct Inner {
    connector: Connector,
    /// Only a standalone node may have none.
    namespace: Option<String>,
    is_cluster: bool,
    /// Whose token we show, if we got it ourselves.
    account: Option<Account>,
    /// Without them, there is only the connector's address.
    pods: Option<AgentPods>,
}

#[derive(Clone)]
pub(crate) struct Agent {
    pub(crate) node: String,
    connector: Connector,
}

impl Destination {
    pub(super) fn of_node(connector: Connector, namespace: Option<&str>) -> Self {
        Self(Arc::new(Inner {
            connector,
            namespace: namespace.map(str::to_owned),
            is_cluster: false,
            account: None,
            pods: None,
        }))
    }

    pub(super) fn of_cluster(
        connector: Connector,
        cluster: &Cluster,
        account: Option<Account>,
        pods: Option<AgentPods>,
    ) -> Self {
        Self(Arc::new(Inner {
            connector,
            namespace: Some(cluster.namespace.clone()),
            is_cluster: true,
            account,
            pods,
        }))
    }

    pub(crate) fn namespace(&self) -> &str {
        self.0.namespace.as_deref().unwrap_or("default")
    }

    /// The namespace to list, or nothing for all of them.
    pub(crate) fn scope(&self, all: bool) -> &str {
        let namespace = self.0.namespace.as_deref();
        namespace.filter(|_| !all).unwrap_or_default()
    }

    pub(crate) fn account(&self) -> Option<&Account> {
        self.0.account.as_ref()
    }

    /// To any one agent.
    pub(crate) async fn channel(&self) -> anyhow::Result<Channel> {
        let Some(pods) = &self.0.pods else {
            let connector = &self.0.connector;
            return connector
                .channel()
                .await
                .with_context(|| self.unreachable());
        };
        let mut channel = Err(pods.none("ready"));
        for pod in pods.some_ready().await?.into_iter().take(AGENTS_TO_TRY) {
            let agent = Agent::new(self.0.connector.to_pod(pod));
            let unreachable = || format!("cannot reach the agent on {}", agent.node);
            channel = agent.channel().await.with_context(unreachable);
            if !channel.as_ref().is_err_and(|error| Exit::Retry.is(error)) {
                break;
            }
        }
        channel
    }

    /// Those that there are now, by node.
    pub(crate) async fn agents(&self) -> anyhow::Result<Vec<Agent>> {
        let connector = &self.0.connector;
        let Some(pods) = &self.0.pods else {
            return Ok(vec![Agent::new(connector.clone())]);
        };
        let found = pods.all().await?.into_iter();
        let mut agents: Vec<_> = found.map(|pod| Agent::new(connector.to_pod(pod))).collect();
        if agents.is_empty() {
            return Err(pods.none("running"));
        }
        agents.sort_by(|a, b| a.node.cmp(&b.node));
        Ok(agents)
    }

    /// Each node's answer, by node. One that fails does not stop the others.
    pub(crate) async fn ask_all<T>(
        &self,
        ask: impl AsyncFn(Channel) -> anyhow::Result<T>,
    ) -> anyhow::Result<Vec<(String, anyhow::Result<T>)>> {
        let ask = &ask;
        let ask_one = |agent: Agent| async move {
            let answer = async {
                let channel = match self.0.pods {
                    Some(_) => agent.channel().await,
                    None => self.channel().await,
                };
                ask(channel?).await
            };
            let late = |_| Exit::Timeout.because(format!("no answer in {ANSWER_TIMEOUT:?}"));
            let answer = timeout(ANSWER_TIMEOUT, answer).await.map_err(late);
            (agent.node, answer.flatten())
        };
        let asked = stream::iter(self.agents().await?).map(ask_one);
        let mut answers: Vec<_> = asked.buffer_unordered(AGENTS_AT_ONCE).collect().await;
        answers.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(answers)
    }

    /// An agent's error, with its exit code and the fix for a missing right.
    pub(crate) fn refused(&self, status: Status) -> anyhow::Error {
        let refusal = Refusal::of(&status);
        let is_forbidden = status.code() == Code::PermissionDenied;
        let fix = self.account().filter(|_| is_forbidden);
        let fix = fix.map(|account| format!("\n{}", account.grant()));
        let text = refusal.text() + &fix.unwrap_or_default();
        refusal.exit().because(text)
    }

    fn unreachable(&self) -> String {
        let advice = match self.0.is_cluster {
            true => String::new(),
            false => format!(
                " (start one with `corelane serve`, or check --addr; for a cluster, use `{PLUGIN}`)"
            ),
        };
        format!("cannot reach a node at {}{advice}", self.0.connector)
    }
}

impl Agent {
    fn new(connector: Connector) -> Self {
        let node = connector.to_string();
        Self { node, connector }
    }

    pub(crate) async fn channel(&self) -> anyhow::Result<Channel> {
        self.connector.channel().await
    }
}

/// Warns of the nodes that failed, and fails only if all did.
pub(crate) fn answered<T>(
    results: Vec<(String, anyhow::Result<T>)>,
) -> anyhow::Result<Vec<(String, T)>> {
    let (mut answers, mut failures) = (Vec::new(), Vec::new());
    for (node, result) in results {
        match result {
            Ok(answer) => answers.push((node, answer)),
            Err(error) => failures.push((node, error)),
        }
    }
    if answers.is_empty()
        && let Some((_, error)) = failures.pop()
    {
        return Err(error);
    }
    for (node, error) in failures {
        let warning = format!("leaving out {node}: {error:#}");
        eprintln!("corelane: {}", printable(&warning));
    }
    Ok(answers)
}
