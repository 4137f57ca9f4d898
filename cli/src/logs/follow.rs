//! Follows every node, while nodes and connections come and go.

use std::{collections::HashMap, time::Duration};

use anyhow::anyhow;
use corelane_lab::text::printable;
use corelane_proto::{LogBatch, LogsRequest, logs_client::LogsClient};
use tokio::{
    sync::mpsc,
    task::JoinSet,
    time::{MissedTickBehavior, interval, sleep, timeout},
};
use tonic::Code;

use super::show::Pending;
use crate::client::{Agent, Destination};

/// How long a line waits for earlier ones from other nodes.
const HOLD: Duration = Duration::from_millis(250);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// Listing the agents costs the API server far more than a retry costs a node.
const RETRIES_PER_LIST: usize = 5;
/// Three of a node's heartbeats.
const SILENCE: Duration = Duration::from_secs(30);

enum Event {
    Agents(Vec<Agent>),
    Batch(String, LogBatch),
    /// A node's stream has ended, or did not begin.
    Lost(String, anyhow::Error),
    Refused(anyhow::Error),
}

#[derive(Default)]
struct Source {
    after: u64,
    is_followed: bool,
    /// Whether we have said that it is away.
    is_missed: bool,
}

/// `cursors` says how far each node has been read.
pub(super) async fn run(
    destination: Destination,
    request: LogsRequest,
    cursors: HashMap<String, u64>,
    mut pending: Pending,
) -> anyhow::Result<()> {
    let began = cursors.values().copied().min().unwrap_or_default();
    let mut sources: HashMap<String, Source> = HashMap::new();
    let (sender, mut events) = mpsc::channel(1);
    let mut tasks = JoinSet::new();
    tasks.spawn(list_agents(destination.clone(), sender.clone()));
    let (mut ticks, mut held) = (interval(HOLD), None);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let event = tokio::select! {
            Some(event) = events.recv() => event,
            Some(_) = tasks.join_next() => continue,
            _ = ticks.tick() => {
                pending.show_through(held.unwrap_or_default())?;
                held = pending.latest();
                continue;
            }
        };
        match event {
            Event::Agents(agents) => {
                for agent in agents {
                    let source = sources.entry(agent.node.clone()).or_insert(Source {
                        after: cursors.get(&agent.node).copied().unwrap_or(began),
                        ..Source::default()
                    });
                    if !std::mem::replace(&mut source.is_followed, true) {
                        let request = continuation(&request, source.after);
                        tasks.spawn(follow(destination.clone(), agent, request, sender.clone()));
                    }
                }
            }
            Event::Batch(node, batch) => {
                let source = sources.entry(node).or_default();
                (source.after, source.is_missed) = (batch.through_unix_nanos, false);
                pending.add(batch);
            }
            Event::Lost(node, cause) => {
                let source = sources.entry(node.clone()).or_default();
                source.is_followed = false;
                if !std::mem::replace(&mut source.is_missed, true) {
                    let warning = format!("waiting for {node} to come back: {cause:#}");
                    eprintln!("warning: {}", printable(&warning));
                }
            }
            Event::Refused(error) => return pending.show_through(u64::MAX).and(Err(error)),
        }
    }
}

fn continuation(request: &LogsRequest, after: u64) -> LogsRequest {
    LogsRequest {
        after_unix_nanos: after,
        max_age_micros: None,
        tail: None,
        follow: true,
        ..request.clone()
    }
}

/// While the API server is away, the last list stands.
async fn list_agents(destination: Destination, events: mpsc::Sender<Event>) {
    let mut agents = Vec::new();
    loop {
        agents = destination.agents().await.unwrap_or(agents);
        for _ in 0..RETRIES_PER_LIST {
            let _ = events.send(Event::Agents(agents.clone())).await;
            sleep(RETRY_INTERVAL).await;
        }
    }
}

async fn follow(
    destination: Destination,
    agent: Agent,
    request: LogsRequest,
    events: mpsc::Sender<Event>,
) {
    let lost = |cause| Event::Lost(agent.node.clone(), cause);
    let silent = |_| lost(anyhow!("it has been silent for {SILENCE:?}"));
    let open = async {
        let mut client = LogsClient::new(agent.channel().await.map_err(lost)?);
        (client.read(request).await).map_err(|status| match status.code() {
            Code::PermissionDenied | Code::Unauthenticated => {
                Event::Refused(destination.refused(status))
            }
            _ => lost(destination.refused(status)),
        })
    };
    // A token that expires on the way only breaks the stream, as the next has a new one.
    let read = async {
        let mut batches = timeout(SILENCE, open).await.map_err(silent)??.into_inner();
        loop {
            match timeout(SILENCE, batches.message()).await.map_err(silent)? {
                Ok(Some(batch)) => _ = events.send(Event::Batch(agent.node.clone(), batch)).await,
                Ok(None) => return Ok(lost(anyhow!("it is shutting down"))),
                Err(status) => return Err(lost(destination.refused(status))),
            }
        }
    };
    let (Ok(end) | Err(end)) = read.await;
    let _ = events.send(end).await;
}
