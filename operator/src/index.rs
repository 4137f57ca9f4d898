//! All that the operator decides. Events and the time go in, and tasks come out.

mod admission;
mod agents;
mod counts;
mod function;
mod function_status;
mod functions;
mod lookups;
mod messages;
mod peers;
mod policies;
mod policy_status;
mod quota;
mod ranges;
mod sources;
#[cfg(test)]
mod tests;
mod tokens;
mod trials;
mod writes;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    net::IpAddr,
    sync::Arc,
    time::Duration,
};

use corelane_crds::SourceRef;
use corelane_model::{Revision, TokenRequest};
use jiff::Timestamp;

use self::{
    agents::Agent, function::Function, peers::PeerList, policies::Policy, sources::Tracked,
    writes::Writes,
};
pub(crate) use self::{
    counts::Counts,
    function::Pinned,
    messages::{Config, Endpoints, Event, NodeInfo, Report, Target, Task, Write},
    ranges::Holder,
    tokens::IssuedToken,
};

/// An object's `namespace/name`, or the name of one that has no namespace.
pub(crate) type Key = Arc<str>;
pub(crate) type Labels = BTreeMap<String, String>;

/// How long an agent gets to come back, after its restart or ours, before status misses it.
const RECONNECT_GRACE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(crate) struct Index {
    /// The time of day at which `now` was zero.
    origin: Timestamp,
    now: Duration,
    /// When every kind had been listed. Nothing is done on a partial view.
    listed_at: Option<Duration>,
    functions: HashMap<Key, Function>,
    /// Saved revisions by UID, until their Functions are listed.
    unclaimed: HashMap<String, Pinned>,
    sources: HashMap<SourceRef, Tracked>,
    policies: BTreeMap<Key, Policy>,
    in_force: admission::InForce,
    /// Whether `in_force` may be out of date.
    policies_changed: bool,
    /// Whether some agent has come under other terms.
    terms_changed: bool,
    /// Revisions whose tags are due to be looked up.
    pins: VecDeque<(Key, Arc<Revision>)>,
    node_lookups: lookups::NodeLookups,
    quotas: quota::Quotas,
    /// Namespaces that have come to use less of their quota.
    roomier: BTreeSet<String>,
    node_ports: BTreeSet<u16>,
    ranges: ranges::Ranges,
    nodes: HashMap<Key, Labels>,
    cluster_ips: HashMap<Key, Vec<IpAddr>>,
    endpoints: HashMap<Key, Endpoints>,
    agents: BTreeMap<Key, Agent>,
    roster: PeerList,
    /// Agents that may have something to be sent.
    behind: BTreeSet<Key>,
    unproven: trials::Unproven,
    writes: Writes,
    timers: BTreeSet<(Duration, Timer)>,
    tasks: VecDeque<Task>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Status(Target),
    /// For the revision with this id.
    Pin(Key, String),
    Absence(Key),
    Token(Key, TokenRequest),
    /// A node has spent long on this function's proof.
    SlowProof {
        node: Key,
        function: Key,
    },
}

impl Index {
    /// `saved` holds the last working revisions, by the UID of their Function.
    pub(crate) fn new(origin: Timestamp, saved: HashMap<String, Pinned>) -> Self {
        Self {
            origin,
            unclaimed: saved,
            ..Self::default()
        }
    }

    pub(crate) fn is_listed(&self) -> bool {
        self.listed_at.is_some()
    }

    pub(crate) fn handle(&mut self, now: Duration, event: Event) {
        self.now = now;
        match event {
            Event::Function(key, Some(object)) => self.apply_function(key, &object),
            Event::Function(key, None) => self.delete_function(&key),
            Event::Policy(name, object) => self.set_policy(name, object.as_ref()),
            Event::SourceChanged(source) => self.refetch(&source),
            Event::Node(name, machine) => self.set_machine(name, machine),
            Event::Agents(slice, agents) => self.set_agents(slice, agents),
            Event::Service(key, ips) => self.set_service(key, ips),
            Event::Endpoints(key, endpoints) => self.set_endpoints(key, endpoints),
            Event::Addresses(holder, key, ranges) => self.ranges.set(holder, key, ranges),
            Event::NodePorts(ports) => self.set_node_ports(ports),
            Event::Listed => {
                self.policies_changed = true;
                self.listed_at = Some(now);
                self.refresh_roster();
                let orphans = std::mem::take(&mut self.unclaimed).into_keys();
                self.tasks.extend(orphans.map(Task::Forget));
            }
            Event::AgentConnected(node, report) => self.connect(node, report),
            Event::AgentReported(node, report) => self.take_report(&node, report),
            Event::AgentHasRoom(node) => self.note_room(node),
            Event::AgentGone(node) => self.disconnect(&node),
            Event::Fetched(source, content) => self.take_fetched(&source, content),
            Event::Pinned(key, id, digest) => self.take_own_lookup(&key, &id, digest),
            Event::TokenIssued(key, request, issued) => self.take_token(key, request, issued),
            Event::Written(write, succeeded) => self.finish_write(*write, succeeded),
            Event::Timeout => self.fire_timers(),
        }
        self.review_ranges();
        self.use_freed_room();
        self.review_admission();
        self.assign_proofs();
    }

    pub(crate) fn poll_task(&mut self) -> Option<Task> {
        self.listed_at?;
        let task = self.next_config().or_else(|| self.tasks.pop_front());
        if let Some(Task::Fetch(source)) = &task {
            self.begin_fetch(source);
        }
        task.or_else(|| self.next_pin())
            .or_else(|| self.next_write())
    }

    pub(crate) fn poll_timeout(&self) -> Option<Duration> {
        self.timers.first().map(|(due, _)| *due)
    }

    fn fire_timers(&mut self) {
        while self.poll_timeout().is_some_and(|due| due <= self.now)
            && let Some((_, timer)) = self.timers.pop_first()
        {
            match timer {
                Timer::Status(target) => self.writes.mark(target),
                Timer::Pin(key, id) => self.pin_again(&key, &id),
                Timer::Token(key, request) => self.renew_token(key, request),
                Timer::Absence(node) => self.miss(&node),
                Timer::SlowProof { node, function } => self.overlook_proof(&node, &function),
            }
        }
    }

    fn set_timer(&mut self, delay: Duration, timer: Timer) {
        self.timers.insert((self.now + delay, timer));
    }
}
