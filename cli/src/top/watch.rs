//! Asks every node once a second, each apart, so that a slow one holds up no other.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Context;
use corelane_proto::admin_client::AdminClient;
use corelane_proto::{NodeSnapshot, SnapshotRequest};
use tokio::sync::mpsc::Sender;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use crate::client::{Agent, Channel, Destination};

const ASK_EVERY: Duration = Duration::from_secs(1);
const LIST_EVERY: Duration = Duration::from_secs(10);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_SNAPSHOT_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub(super) struct Question {
    pub(super) destination: Destination,
    pub(super) namespace: String,
    pub(super) max_functions: u32,
}

pub(super) enum Update {
    /// The nodes that there are now.
    Nodes(Vec<String>),
    Answer(String, Box<anyhow::Result<NodeSnapshot>>),
}

impl Question {
    pub(super) async fn ask(&self, channel: Channel) -> anyhow::Result<NodeSnapshot> {
        let mut admin = AdminClient::new(channel).max_decoding_message_size(MAX_SNAPSHOT_BYTES);
        let request = SnapshotRequest {
            namespace: self.namespace.clone(),
            max_functions: self.max_functions,
        };
        let answer = admin.snapshot(request).await;
        Ok(answer
            .map_err(|it| self.destination.refused(it))?
            .into_inner())
    }

    /// While the nodes cannot be listed, it goes on with those that it knows.
    pub(super) async fn watch_all(self, updates: Sender<Update>) {
        let (mut tasks, mut watched) = (JoinSet::new(), BTreeMap::<String, AbortHandle>::new());
        loop {
            while tasks.try_join_next().is_some() {}
            if let Ok(agents) = self.destination.agents().await {
                let mut old = std::mem::take(&mut watched);
                let nodes = agents.iter().map(|it| it.node.clone()).collect();
                let _ = updates.send(Update::Nodes(nodes)).await;
                for agent in agents {
                    let node = agent.node.clone();
                    let task = old.remove(&node).filter(|task| !task.is_finished());
                    let start = || tasks.spawn(self.clone().watch(agent, updates.clone()));
                    watched.insert(node, task.unwrap_or_else(start));
                }
                old.values().for_each(AbortHandle::abort);
            }
            sleep(LIST_EVERY).await;
        }
    }

    /// It ends at the first failure, since the node's agent may now be another pod.
    async fn watch(self, agent: Agent, updates: Sender<Update>) {
        let tell = |answer| updates.send(Update::Answer(agent.node.clone(), Box::new(answer)));
        let mut ticks = interval(ASK_EVERY);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let failure = async {
            let channel = patiently(agent.channel()).await?;
            loop {
                ticks.tick().await;
                let snapshot = patiently(self.ask(channel.clone())).await?;
                if tell(Ok(snapshot)).await.is_err() {
                    return Ok(());
                }
            }
        };
        if let Err(error) = failure.await {
            let _ = tell(Err(error)).await;
        }
    }
}

async fn patiently<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let outcome = timeout(ANSWER_TIMEOUT, work).await.ok();
    outcome.context("it does not answer")?
}
