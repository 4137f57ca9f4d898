//! What each agent has reported, and what it has yet to hear.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use corelane_model::{FunctionReport, NodePolicy, NodeReport, Revision};

use super::{
    Config, Index, Key, RECONNECT_GRACE, Report, Task, Timer, peers::Told, ranges::Public,
};

/// Two revisions of 1Mi for each stay well below the limit on a message.
const FUNCTIONS_PER_CONFIG: usize = 16;

#[derive(Default)]
pub(super) struct Agent {
    pub(super) report: NodeReport,
    /// The FunctionPolicy that wins this node.
    pub(super) winner: Option<Key>,
    pub(super) policy: NodePolicy,
    pub(super) applied_policy: Option<NodePolicy>,
    /// Functions whose proofs it is busy with, and since when.
    pub(super) proving: BTreeMap<Key, Duration>,
    /// Revisions whose tags it has yet to be asked about.
    pub(super) lookups: Vec<Revision>,
    /// `None` while it is away.
    stream: Option<Stream>,
    left_at: Duration,
}

#[derive(Default)]
struct Stream {
    has_room: bool,
    sent_policy: Option<NodePolicy>,
    sent_ranges: Option<Public>,
    told: Option<Told>,
    unsent: BTreeSet<Key>,
    complete: bool,
}

impl Agent {
    pub(super) fn is_connected(&self) -> bool {
        self.stream.is_some()
    }
}

impl Index {
    pub(super) fn connect(&mut self, node: Key, mut report: Report) {
        // Without its labels, it might get another node's policy.
        if !self.nodes.contains_key(&node) {
            return self.tasks.push_back(Task::HangUp(node));
        }
        let agent = self.agents.entry(node.clone()).or_default();
        agent.stream = Some(Stream {
            unsent: self.functions.keys().cloned().collect(),
            ..Stream::default()
        });
        agent.lookups.clear();
        self.abandon_lookups(&node);
        let mut reports: HashMap<_, _> = report.functions.drain(..).collect();
        self.take_report(&node, report);
        self.assign_policy(&node);
        self.seek_lookups();
        for key in self.function_keys() {
            self.set_report(&node, &key, reports.remove(&*key));
        }
    }

    pub(super) fn take_report(&mut self, node: &Key, report: Report) {
        let Some(agent) = self.agents.get_mut(node) else {
            return;
        };
        if (&agent.report, &agent.applied_policy) != (&report.node, &report.policy) {
            let pool_grew = report.node.memory_pool > agent.report.memory_pool;
            (agent.report, agent.applied_policy) = (report.node, report.policy);
            self.mark_policies();
            self.seek_lookups();
            if pool_grew {
                self.function_keys()
                    .iter()
                    .for_each(|key| self.seek_prover(key));
            }
        }
        for digest in report.digests {
            self.take_node_lookup(node, digest);
        }
        for (key, report) in report.functions {
            self.set_report(node, &key.into(), Some(report));
        }
    }

    fn set_report(&mut self, node: &Key, key: &Key, report: Option<FunctionReport>) {
        self.change(key, |function| {
            match report.filter(FunctionReport::has_news) {
                Some(report) => drop(function.reports.insert(node.clone(), report)),
                None => drop(function.reports.remove(node)),
            }
        });
    }

    /// Its proofs go to others at once, but what it reported stands for a while.
    pub(super) fn disconnect(&mut self, node: &Key) {
        let Some(agent) = self.agents.get_mut(node) else {
            return;
        };
        (agent.stream, agent.left_at) = (None, self.now);
        self.abandon_lookups(node);
        self.set_timer(RECONNECT_GRACE, Timer::Absence(node.clone()));
        let proofs = self
            .functions
            .iter()
            .filter(|(_, it)| it.provers.contains(node));
        for key in proofs.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.change(&key, |function| {
                function.provers.retain(|prover| prover != node)
            });
        }
    }

    pub(super) fn miss(&mut self, node: &Key) {
        let overdue = |it: &Agent| !it.is_connected() && it.left_at + RECONNECT_GRACE <= self.now;
        if self.agents.get(node).is_some_and(overdue) {
            self.agents.remove(node);
            self.mark_policies();
            for key in self.function_keys() {
                self.set_report(node, &key, None);
            }
        }
    }

    pub(super) fn note_room(&mut self, node: Key) {
        if let Some(stream) = self.agents.get_mut(&node).and_then(|it| it.stream.as_mut()) {
            stream.has_room = true;
            self.behind.insert(node);
        }
    }

    pub(super) fn send_to(&mut self, node: &Key, function: &Key) {
        if let Some(stream) = self.agents.get_mut(node).and_then(|it| it.stream.as_mut()) {
            stream.unsent.insert(function.clone());
            self.behind.insert(node.clone());
        }
    }

    pub(super) fn send_to_all(&mut self, function: &Key) {
        for node in self.agents.keys().cloned().collect::<Vec<_>>() {
            self.send_to(&node, function);
        }
    }

    pub(super) fn next_config(&mut self) -> Option<Task> {
        loop {
            let node = self.behind.pop_first()?;
            if let Some(config) = self.take_config(&node) {
                return Some(Task::Send(node, config.into()));
            }
        }
    }

    fn take_config(&mut self, node: &Key) -> Option<Config> {
        let agent = self.agents.get_mut(node)?;
        let stream = agent.stream.as_mut().filter(|stream| stream.has_room)?;
        let policy_changed = stream.sent_policy.as_ref() != Some(&agent.policy);
        let pool = agent.winner.as_deref().unwrap_or_default();
        let membership = self.roster.news(node, pool, &mut stream.told);
        let ranges = &self.ranges.public;
        let ranges_changed = stream.sent_ranges.replace(ranges.clone()).as_ref() != Some(ranges);
        let has_news =
            policy_changed || ranges_changed || membership.is_some() || !agent.lookups.is_empty();
        if !has_news && stream.unsent.is_empty() && stream.complete {
            return None;
        }
        let keys = std::iter::from_fn(|| stream.unsent.pop_first()).take(FUNCTIONS_PER_CONFIG);
        let functions = keys.map(|key| {
            let function = self.functions.get(&key);
            let deployment = function.and_then(|it| it.deployment_for(node, &agent.policy));
            (key, deployment.or_else(|| function?.route()))
        });
        let config = Config {
            policy: policy_changed.then(|| agent.policy.clone()),
            ranges: ranges_changed.then(|| ranges.clone()),
            functions: functions.collect(),
            complete: !stream.complete && stream.unsent.is_empty(),
            membership,
            lookups: std::mem::take(&mut agent.lookups),
        };
        stream.complete |= config.complete;
        stream.sent_policy = Some(agent.policy.clone());
        stream.has_room = false;
        Some(config)
    }

    pub(super) fn function_keys(&self) -> Vec<Key> {
        self.functions.keys().cloned().collect()
    }
}
