//! What each agent has reported of its node, and what it has yet to be sent.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use corelane_model::{NodePolicy, NodeReport, Revision};

use super::{
    clock::{Clock, RECONNECT_GRACE, Timer},
    key::Key,
    messages::{Config, Deployment, PublicRanges, Task},
    peers::{Peers, SentMembership},
    ranges::Ranges,
};

/// Two revisions of 1Mi for each stay well below the limit on a message.
const FUNCTIONS_PER_CONFIG: usize = 16;

#[derive(Default)]
pub(super) struct Agents {
    by_node: BTreeMap<Key, Agent>,
    /// Those that may have something to be sent.
    behind: BTreeSet<Key>,
}

#[derive(Default)]
pub(super) struct Agent {
    report: NodeReport,
    /// The FunctionPolicy that wins this node.
    policy_name: Option<Key>,
    policy: NodePolicy,
    applied_policy: Option<NodePolicy>,
    /// `None` while it is away.
    stream: Option<Stream>,
    left_at: Duration,
}

#[derive(Default)]
struct Stream {
    has_room: bool,
    sent_policy: Option<NodePolicy>,
    sent_ranges: Option<PublicRanges>,
    sent_membership: Option<SentMembership>,
    unsent_functions: BTreeSet<Key>,
    unsent_lookups: Vec<Revision>,
    /// Whether it has heard of every function.
    is_complete: bool,
}

/// How a report differs from the agent's last.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NodeChange {
    None,
    /// Revisions may fit that did not.
    PoolGrew,
    Other,
}

impl Agents {
    pub(super) fn get(&self, node: &str) -> Option<&Agent> {
        self.by_node.get(node)
    }

    /// With those that have only just gone.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&Key, &Agent)> {
        self.by_node.iter()
    }

    pub(super) fn connected(&self) -> impl Iterator<Item = (&Key, &Agent)> {
        self.iter().filter(|(_, agent)| agent.stream.is_some())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_node.is_empty()
    }

    /// A new stream begins with all `functions`.
    pub(super) fn connect(&mut self, node: &Key, functions: BTreeSet<Key>) {
        self.by_node.entry(node.clone()).or_default().stream = Some(Stream {
            unsent_functions: functions,
            ..Stream::default()
        });
    }

    pub(super) fn disconnect(&mut self, node: &Key, clock: &mut Clock) {
        if let Some(agent) = self.by_node.get_mut(node) {
            (agent.stream, agent.left_at) = (None, clock.now());
            clock.set_timer(RECONNECT_GRACE, Timer::Absence(node.clone()));
        }
    }

    /// Says whether it did.
    pub(super) fn remove_if_overdue(&mut self, node: &Key, clock: &Clock) -> bool {
        let is_overdue =
            |it: &Agent| it.stream.is_none() && it.left_at + RECONNECT_GRACE <= clock.now();
        self.get(node).is_some_and(is_overdue) && self.by_node.remove(node).is_some()
    }

    /// `None` if there is no such agent.
    pub(super) fn take_report(
        &mut self,
        node: &Key,
        report: NodeReport,
        applied_policy: Option<NodePolicy>,
    ) -> Option<NodeChange> {
        let agent = self.by_node.get_mut(node)?;
        let change = if report.memory_pool > agent.report.memory_pool {
            NodeChange::PoolGrew
        } else if (&agent.report, &agent.applied_policy) != (&report, &applied_policy) {
            NodeChange::Other
        } else {
            NodeChange::None
        };
        (agent.report, agent.applied_policy) = (report, applied_policy);
        Some(change)
    }

    /// Gives its former policy, if there is such an agent.
    pub(super) fn assign(
        &mut self,
        node: &Key,
        name: Option<Key>,
        policy: NodePolicy,
    ) -> Option<NodePolicy> {
        let agent = self.by_node.get_mut(node)?;
        self.behind.insert(node.clone());
        agent.policy_name = name;
        Some(std::mem::replace(&mut agent.policy, policy))
    }

    pub(super) fn note_room(&mut self, node: &Key) {
        self.change_stream(node, |stream| stream.has_room = true);
    }

    pub(super) fn send(&mut self, node: &Key, function: &Key) {
        self.change_stream(node, |stream| {
            stream.unsent_functions.insert(function.clone());
        });
    }

    pub(super) fn send_to_all(&mut self, function: &Key) {
        self.send_to_those(function, |_| true);
    }

    pub(super) fn send_to_those(&mut self, function: &Key, whose: impl Fn(&NodePolicy) -> bool) {
        let nodes = self.connected().filter(|(_, agent)| whose(&agent.policy));
        for node in nodes.map(|(node, _)| node.clone()).collect::<Vec<_>>() {
            self.send(&node, function);
        }
    }

    pub(super) fn send_lookup(&mut self, node: &Key, revision: Revision) {
        self.change_stream(node, |stream| stream.unsent_lookups.push(revision));
    }

    /// Has the next poll compare its peers and ranges with those that it was sent.
    pub(super) fn review(&mut self, node: &Key) {
        self.behind.insert(node.clone());
    }

    pub(super) fn review_all(&mut self) {
        self.behind.extend(self.by_node.keys().cloned());
    }

    /// `deployment` takes a function, a node and that node's policy.
    pub(super) fn poll_task(
        &mut self,
        peers: &Peers,
        ranges: &Ranges,
        deployment: impl Fn(&Key, &Key, &NodePolicy) -> Option<Deployment>,
    ) -> Option<Task> {
        loop {
            let node = self.behind.pop_first()?;
            if let Some(agent) = self.by_node.get_mut(&node)
                && let Some(config) = agent.take_config(&node, peers, ranges.public(), &deployment)
            {
                return Some(Task::Send(node, config.into()));
            }
        }
    }

    fn change_stream(&mut self, node: &Key, change: impl FnOnce(&mut Stream)) {
        if let Some(stream) = self.by_node.get_mut(node).and_then(|it| it.stream.as_mut()) {
            change(stream);
            self.behind.insert(node.clone());
        }
    }
}

impl Agent {
    pub(super) fn report(&self) -> &NodeReport {
        &self.report
    }

    pub(super) fn policy_name(&self) -> Option<&Key> {
        self.policy_name.as_ref()
    }

    /// The one that it is to apply.
    pub(super) fn policy(&self) -> &NodePolicy {
        &self.policy
    }

    pub(super) fn applied_policy(&self) -> Option<&NodePolicy> {
        self.applied_policy.as_ref()
    }

    fn take_config(
        &mut self,
        node: &Key,
        peers: &Peers,
        ranges: &PublicRanges,
        deployment: impl Fn(&Key, &Key, &NodePolicy) -> Option<Deployment>,
    ) -> Option<Config> {
        let stream = self.stream.as_mut().filter(|stream| stream.has_room)?;
        let pool = self.policy_name.as_deref().unwrap_or_default();
        let keys = std::iter::from_fn(|| stream.unsent_functions.pop_first());
        let functions = keys.take(FUNCTIONS_PER_CONFIG).map(|key| {
            let deployment = deployment(&key, node, &self.policy);
            (key, deployment)
        });
        let config = Config {
            functions: functions.collect(),
            complete: !stream.is_complete && stream.unsent_functions.is_empty(),
            policy: if_unsent(&self.policy, &mut stream.sent_policy),
            ranges: if_unsent(ranges, &mut stream.sent_ranges),
            membership: peers.changes_for(node, pool, &mut stream.sent_membership),
            lookups: std::mem::take(&mut stream.unsent_lookups),
        };
        if config.is_empty() {
            return None;
        }
        stream.is_complete |= config.complete;
        stream.has_room = false;
        Some(config)
    }
}

fn if_unsent<T: Clone + PartialEq>(value: &T, sent: &mut Option<T>) -> Option<T> {
    (sent.as_ref() != Some(value)).then(|| sent.insert(value.clone()).clone())
}
