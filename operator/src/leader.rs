//! One term as the leader: feeds the index, and carries out what it asks for.

use std::{collections::HashMap, pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use jiff::Timestamp;
use tokio::{
    sync::{Semaphore, mpsc, oneshot},
    task::JoinSet,
    time::{self, Instant},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    cluster::{self, Cluster, revisions, sources, status, token_requests},
    index::{Config, Event, Index, Key, Report, Task},
    metrics::{self, Action},
    registry::Registries,
    retry::retry,
};

const PARALLEL_REQUESTS: usize = 8;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const COUNT_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) type Handle = mpsc::Sender<(Session, FromAgent)>;

/// One stream. A node's newer stream replaces its older one.
#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) node: Key,
    pub(crate) id: u64,
}

pub(crate) enum FromAgent {
    Connected(Report),
    Reported(Report),
    /// It has room for more. Dropping the sender hangs up.
    Wants(oneshot::Sender<Config>),
    Gone,
}

struct Leader {
    index: Index,
    origin: Instant,
    cluster: Cluster,
    registries: Arc<Registries>,
    requests: Arc<Semaphore>,
    tasks: JoinSet<Option<Event>>,
    /// By function. Dropping one cancels it.
    lookups: HashMap<Key, DropGuard>,
    /// Each node's current session, and where its next config goes.
    sessions: HashMap<Key, (u64, Option<oneshot::Sender<Config>>)>,
}

pub(crate) async fn lead(
    cluster: Cluster,
    registries: Arc<Registries>,
    mut agents: mpsc::Receiver<(Session, FromAgent)>,
) {
    let saved = retry("read the saved revisions", || revisions::load(&cluster)).await;
    let mut changes = pin!(cluster::watch(&cluster));
    let mut leader = Leader {
        index: Index::new(Timestamp::now(), saved),
        origin: Instant::now(),
        cluster,
        registries,
        requests: Arc::new(Semaphore::new(PARALLEL_REQUESTS)),
        tasks: JoinSet::new(),
        lookups: HashMap::new(),
        sessions: HashMap::new(),
    };
    let mut counts = time::interval(COUNT_INTERVAL);
    loop {
        let timer = leader.index.poll_timeout();
        let due = leader.origin + timer.unwrap_or_default();
        tokio::select! {
            Some(event) = changes.next() => leader.handle(event),
            Some(done) = leader.tasks.join_next() => {
                if let Some(event) = done.expect("tasks neither panic nor are aborted") {
                    leader.handle(event);
                }
            }
            // Until then, an agent would take a partial list for the whole.
            Some((session, message)) = agents.recv(), if leader.index.is_listed() => {
                leader.hear(session, message);
            }
            _ = counts.tick(), if leader.index.is_listed() => {
                metrics::note_counts(leader.index.counts());
            }
            () = time::sleep_until(due), if timer.is_some() => leader.handle(Event::Timeout),
        }
    }
}

impl Leader {
    fn hear(&mut self, Session { node, id }: Session, message: FromAgent) {
        let current = self
            .sessions
            .get_mut(&node)
            .filter(|(current, _)| *current == id);
        match (message, current) {
            (FromAgent::Connected(report), _) => {
                self.sessions.insert(node.clone(), (id, None));
                self.handle(Event::AgentConnected(node, report));
            }
            (_, None) => {}
            (FromAgent::Reported(report), _) => self.handle(Event::AgentReported(node, report)),
            (FromAgent::Wants(reply), Some((_, sender))) => {
                *sender = Some(reply);
                self.handle(Event::AgentHasRoom(node));
            }
            (FromAgent::Gone, _) => {
                self.sessions.remove(&node);
                self.handle(Event::AgentGone(node));
            }
        }
    }

    fn handle(&mut self, event: Event) {
        self.index.handle(self.origin.elapsed(), event);
        while let Some(task) = self.index.poll_task() {
            self.start(task);
        }
    }

    fn start(&mut self, task: Task) {
        let (cluster, requests) = (self.cluster.clone(), self.requests.clone());
        match task {
            Task::Send(node, config) => {
                if let Some(sender) = self.sessions.get_mut(&node).and_then(|it| it.1.take()) {
                    // If it has just gone, its next stream starts from the beginning.
                    let _ = sender.send(*config);
                }
            }
            Task::HangUp(node) => {
                tracing::warn!("hanging up on the agent of {node}: there is no such Node");
                self.sessions.remove(&node);
            }
            Task::Fetch(source) => self.spawn(async move {
                let action = format!("read the {source}");
                let fetch = || limited(&requests, sources::fetch(&cluster, &source));
                let content = retry(&action, fetch).await;
                Some(Event::Fetched(source, content))
            }),
            Task::Pin(key, revision, policies) => {
                let registries = self.registries.clone();
                let stop = CancellationToken::new();
                self.lookups.insert(key.clone(), stop.clone().drop_guard());
                self.spawn(stop.run_until_cancelled_owned(async move {
                    let digest = registries.digest(&revision, &policies).await;
                    Event::Pinned(key, revision.id.clone(), digest)
                }));
            }
            Task::StopPinning(key) => drop(self.lookups.remove(&key)),
            Task::IssueToken(key, request) => self.spawn(async move {
                let issued = limited(
                    &requests,
                    token_requests::for_function(&cluster, &key, &request),
                )
                .await;
                let issued = issued.map_err(|error| error.to_string());
                Some(Event::TokenIssued(key, request, issued))
            }),
            Task::Write(write) => self.spawn(async move {
                let written = limited(&requests, status::write(&cluster, &write)).await;
                if let Err(error) = &written {
                    Action::Status.failed();
                    tracing::warn!("cannot write the status of {}: {error}", write.target);
                }
                Some(Event::Written(write, written.is_ok()))
            }),
            Task::Forget(uid) => self.spawn(async move {
                let forget = || limited(&requests, revisions::forget(&cluster, &uid));
                retry("delete a saved revision", forget).await;
                None
            }),
        }
    }

    fn spawn(&mut self, task: impl Future<Output = Option<Event>> + Send + 'static) {
        self.tasks.spawn(task);
    }
}

/// Waits for a permit, so that a large change does not flood the API server.
async fn limited<T, E: Into<anyhow::Error>>(
    requests: &Semaphore,
    request: impl Future<Output = Result<T, E>>,
) -> anyhow::Result<T> {
    let _permit = requests.acquire().await?;
    time::timeout(REQUEST_TIMEOUT, request)
        .await?
        .map_err(Into::into)
}
