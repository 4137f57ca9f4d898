//! All that the operator decides, with no I/O. Events and the time go in, and tasks come out.
//!
//! Each part owns its state, may read other parts, and changes none of them. [`Index`] hands an
//! event to its owner, and passes on what the owner says has changed.

mod admission;
mod agents;
mod clock;
mod deployments;
mod functions;
mod key;
mod lookups;
mod messages;
mod peers;
mod policies;
mod ranges;
mod status;
#[cfg(test)]
mod tests;
mod tokens;
mod trials;
mod writes;

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use jiff::Timestamp;
use kube::api::DynamicObject;

use self::{
    admission::Admission,
    agents::{Agents, NodeChange},
    clock::{Clock, Timer},
    deployments::Deployments,
    functions::{Change, Diff, Functions},
    lookups::Lookups,
    messages::Status,
    peers::Peers,
    policies::Policies,
    ranges::Ranges,
    tokens::Tokens,
    trials::Trials,
    writes::{Finished, Writes},
};
pub(crate) use self::{
    key::{Key, Target, namespace, split_key},
    messages::{
        Config, Counts, Endpoints, Event, Holder, IssuedToken, NodeInfo, Pinned, Report, Task,
        Write,
    },
};

#[derive(Default)]
pub(crate) struct Index {
    clock: Clock,
    /// When every kind had been listed. Nothing is done on a partial view.
    listed_at: Option<Duration>,
    functions: Functions,
    lookups: Lookups,
    trials: Trials,
    tokens: Tokens,
    policies: Policies,
    admission: Admission,
    ranges: Ranges,
    agents: Agents,
    peers: Peers,
    writes: Writes,
    /// Those that no part keeps a queue of.
    tasks: VecDeque<Task>,
}

impl Index {
    /// `saved` holds the last working revisions, by the UID of their Function.
    pub(crate) fn new(origin: Timestamp, saved: HashMap<String, Pinned>) -> Self {
        Self {
            clock: Clock::new(origin),
            functions: Functions::new(saved),
            ..Self::default()
        }
    }

    pub(crate) fn handle(&mut self, now: Duration, event: Event) {
        self.clock.set(now);
        self.route(event);
        if self.is_listed() && self.ranges.review() {
            self.agents.review_all();
        }
        self.follow_functions();
        self.review_admission();
        self.follow_functions();
        for (node, key) in (self.trials).assign(&self.functions, &self.agents, &mut self.clock) {
            self.agents.send(&node, &key);
        }
    }

    pub(crate) fn poll_task(&mut self) -> Option<Task> {
        let listed_at = self.listed_at?;
        let (functions, agents) = (&self.functions, &mut self.agents);
        let deployments = Deployments::new(functions, &self.trials, &self.tokens, &self.peers);
        let deployment = |key: &_, node: &_, policy: &_| deployments.get(key, node, policy);
        (agents.poll_task(&self.peers, &self.ranges, deployment))
            .or_else(|| self.tasks.pop_front())
            .or_else(|| self.functions.poll_task())
            .or_else(|| self.tokens.poll_task())
            .or_else(|| (self.lookups).poll_task(&self.functions, &self.admission, &self.ranges))
            .or_else(|| self.poll_write(listed_at))
    }

    pub(crate) fn poll_timeout(&self) -> Option<Duration> {
        self.clock.next_timer()
    }

    pub(crate) fn is_listed(&self) -> bool {
        self.listed_at.is_some()
    }

    pub(crate) fn counts(&self) -> Counts {
        Counts {
            agents: self.agents.connected().count(),
            ..status::count_functions(self.writes.written())
        }
    }

    fn route(&mut self, event: Event) {
        match event {
            Event::Function(key, Some(object)) => self.functions.apply(&key, &object),
            Event::Function(key, None) => self.functions.delete(&key),
            Event::SourceChanged(source) => self.functions.refetch(&source),
            Event::Policy(name, object) => self.set_policy(name, object.as_ref()),
            Event::Node(name, node) => self.set_node(&name, node),
            Event::Agents(slice, agents) => {
                self.peers.set_slice(slice, agents);
                self.refresh_peers();
            }
            Event::Service(key, ips) => {
                let hosts = ips.iter().flatten().map(|&ip| ip.into()).collect();
                self.ranges.set(Holder::Service, key.clone(), hosts);
                if self.policies.set_service(key, ips) {
                    self.follow_policies();
                }
            }
            Event::Endpoints(slice, endpoints) => {
                if self.policies.set_endpoints(slice, endpoints) {
                    self.follow_policies();
                }
            }
            Event::Addresses(holder, key, ranges) => self.ranges.set(holder, key, ranges),
            Event::NodePorts(ports) => {
                self.policies.set_node_ports(ports);
                self.follow_policies();
            }
            Event::Listed => {
                self.listed_at = Some(self.clock.now());
                self.admission.note_policies_changed();
                self.refresh_peers();
                (self.tasks).extend(self.functions.take_orphans().map(Task::Forget));
            }

            Event::AgentConnected(node, report) => self.connect(node, report),
            Event::AgentReported(node, report) => self.take_report(&node, report),
            Event::AgentHasRoom(node) => self.agents.note_room(&node),
            Event::AgentGone(node) => self.disconnect(&node),

            Event::Fetched(source, content) => self.functions.take_fetched(&source, content),
            Event::Pinned(key, id, digest) => self.take_own_lookup(&key, &id, digest),
            Event::TokenIssued(key, request, token) => {
                if self.tokens.take(&key, request, token, &mut self.clock) {
                    self.agents.send_to_all(&key);
                }
                self.writes.mark(Target::Function(key));
            }
            Event::Written(write, succeeded) => self.finish_write(*write, succeeded),
            Event::Timeout => {
                while let Some(timer) = self.clock.pop_due() {
                    self.fire(timer);
                }
            }
        }
    }

    fn fire(&mut self, timer: Timer) {
        match timer {
            Timer::Status(target) => self.writes.mark(target),
            Timer::Lookup(key, id) => self.lookups.begin(key, id),
            Timer::Token(key, request) => self.tokens.renew(key, request, &self.clock),
            Timer::Absence(node) => {
                if self.agents.remove_if_overdue(&node, &self.clock) {
                    self.mark_policies();
                    self.functions.replace_reports(&node, Vec::new());
                }
            }
            Timer::SlowTrial { node, function } => {
                (self.trials).stop_waiting(&node, &function, &self.functions, &self.clock);
            }
        }
    }

    fn follow_functions(&mut self) {
        while let Some((key, change)) = self.functions.poll_change() {
            match change {
                Change::Added { uid, status } => {
                    self.writes.add(Target::Function(key), uid, *status);
                }
                Change::Updated(diff) => self.follow_update(&key, diff),
                Change::Removed { saved_as } => self.follow_removal(&key, saved_as),
            }
        }
    }

    fn follow_update(&mut self, key: &Key, diff: Diff) {
        let Some(function) = self.functions.get(key) else {
            return;
        };
        if diff.ends_lookup {
            self.lookups.stop(key);
        }
        if let Some(id) = &diff.begins_lookup {
            self.lookups.begin(key.clone(), id.clone());
        }
        self.tokens.follow(key, function.revisions());
        if diff.concerns_all {
            self.agents.send_to_all(key);
        }
        for node in self.trials.follow(key, function, diff.latest) {
            self.agents.send(&node, key);
        }
        self.writes.mark(Target::Function(key.clone()));
    }

    fn follow_removal(&mut self, key: &Key, saved_as: Option<String>) {
        self.lookups.stop(key);
        self.trials.forget(key);
        self.tokens.forget(key);
        self.agents.send_to_all(key);
        // A write that is under way may yet save it, so that one cleans up.
        let is_writing = self.writes.remove(&Target::Function(key.clone()));
        (self.tasks).extend(saved_as.filter(|_| !is_writing).map(Task::Forget));
    }

    fn take_own_lookup(&mut self, key: &Key, id: &str, digest: Result<Option<String>, String>) {
        if let Err(cause) = &digest
            && (self.lookups).delegate(key, id, cause, &self.functions, &self.agents)
        {
            return self.send_lookups();
        }
        self.functions.take_digest(key, id, digest, &mut self.clock);
    }

    fn retry_delegations(&mut self) {
        self.lookups.retry(&self.functions, &self.agents);
        self.send_lookups();
    }

    fn send_lookups(&mut self) {
        while let Some((node, revision)) = self.lookups.poll_delegation() {
            self.agents.send_lookup(&node, revision);
        }
    }

    fn set_policy(&mut self, name: Key, object: Option<&DynamicObject>) {
        let target = Target::Policy(name.clone());
        let uid = object.and_then(|object| object.metadata.uid.as_deref());
        if self.policies.get(&name).map(|known| known.uid()) != uid {
            self.writes.remove(&target);
            self.policies.remove(&name);
            if let Some((object, uid)) = object.zip(uid) {
                (self.writes).add(target, uid.into(), Status::of_policy(object));
            }
        }
        if let Some((object, uid)) = object.zip(uid) {
            self.policies.apply(name, uid, object);
        }
        self.follow_policies();
    }

    fn set_node(&mut self, name: &Key, node: Option<NodeInfo>) {
        let exists = node.is_some();
        let is_leaving = node.as_ref().is_some_and(|it| it.is_leaving);
        let leaving_changed = self.peers.set_leaving(name, is_leaving);
        let labels_changed = self.policies.set_labels(name, node.map(|it| it.labels));
        if labels_changed && exists {
            self.assign_policy(name);
        } else if labels_changed && self.agents.get(name).is_some() {
            self.disconnect(name);
            self.tasks.push_back(Task::HangUp(name.clone()));
        }
        // Most changes of a Node are to its status.
        if leaving_changed || labels_changed {
            self.agents.review(name);
            self.refresh_peers();
        }
    }

    fn follow_policies(&mut self) {
        self.mark_policies();
        let nodes = self.agents.iter().map(|(node, _)| node.clone());
        for node in nodes.collect::<Vec<_>>() {
            self.assign_policy(&node);
        }
        self.refresh_peers();
    }

    fn assign_policy(&mut self, node: &Key) {
        let (name, policy) = self.policies.for_node(node);
        let Some(former) = self.agents.assign(node, name, policy.clone()) else {
            return;
        };
        if self.admission.note_assignment(&former, &policy) {
            for (key, _) in self.functions.iter() {
                self.agents.send(node, key);
            }
        }
        self.mark_policies();
    }

    fn mark_policies(&mut self) {
        self.admission.note_policies_changed();
        for (name, _) in self.policies.iter() {
            self.writes.mark(Target::Policy(name.clone()));
        }
    }

    fn review_admission(&mut self) {
        let Some(former) = self.admission.review(&self.policies, &self.agents) else {
            return;
        };
        (self.lookups).restart_affected(&self.functions, &former, &self.admission);
        for (node, key) in self.trials.withdraw_refused(&self.functions, &self.agents) {
            self.agents.send(&node, &key);
        }
        let policy_of = |node: &Key| self.agents.get(node).map(|agent| agent.policy());
        self.functions.drop_unserved_reports(policy_of);
    }

    fn refresh_peers(&mut self) {
        if !self.is_listed() {
            return;
        }
        let changes = self.peers.refresh(&self.policies);
        if changes.peers_changed {
            self.agents.review_all();
        }
        let Some(former) = changes.former_pools else {
            return;
        };
        for (key, function) in self.functions.iter() {
            if let Some(revision) = function.revisions().next()
                && former.serving(revision) != self.peers.pools().serving(revision)
            {
                (self.agents).send_to_those(key, |policy| !policy.admits(revision));
            }
        }
    }

    fn connect(&mut self, node: Key, mut report: Report) {
        // Without its labels, it might get another node's policy.
        if !self.policies.knows_node(&node) {
            return self.tasks.push_back(Task::HangUp(node));
        }
        let keys = self.functions.iter().map(|(key, _)| key.clone());
        self.agents.connect(&node, keys.collect());
        self.lookups.abandon(&node);
        let functions = std::mem::take(&mut report.functions);
        self.take_report(&node, report);
        self.assign_policy(&node);
        self.retry_delegations();
        self.functions.replace_reports(&node, functions);
    }

    fn take_report(&mut self, node: &Key, report: Report) {
        let Some(change) = self.agents.take_report(node, report.node, report.policy) else {
            return;
        };
        if change != NodeChange::None {
            self.mark_policies();
            self.retry_delegations();
        }
        if change == NodeChange::PoolGrew {
            for (key, function) in self.functions.iter() {
                self.trials.enqueue(key, function);
            }
        }
        for answer in report.digests {
            if let Some((key, id, digest)) = self.lookups.take_answer(node, answer, &self.functions)
            {
                (self.functions).take_digest(&key, &id, digest, &mut self.clock);
            }
        }
        for (key, report) in report.functions {
            self.functions.set_report(node, &key.into(), Some(report));
        }
    }

    /// Its trials go to others at once, but what it reported stands for a while.
    fn disconnect(&mut self, node: &Key) {
        self.agents.disconnect(node, &mut self.clock);
        self.lookups.abandon(node);
        self.trials.withdraw_node(node, &self.functions);
    }

    fn poll_write(&mut self, listed_at: Duration) -> Option<Task> {
        let unix_time = self.clock.unix_time();
        let draft = |target: &Target| match target {
            Target::Policy(name) => status::of_policy(name, &self.policies, &self.agents),
            Target::Function(key) => {
                let function = self.functions.get(key)?;
                let (tokens, admission) = (self.tokens.of(key), &self.admission);
                let status = status::FunctionView::new(function, tokens, admission, &self.agents);
                Some(status.draft(unix_time))
            }
        };
        self.writes.poll_task(listed_at, &mut self.clock, draft)
    }

    fn finish_write(&mut self, write: Write, succeeded: bool) {
        match self.writes.finish(write, succeeded) {
            Finished::Saved(key, revision) => self.functions.note_saved(&key, &revision),
            Finished::Orphaned { uid } => self.tasks.push_back(Task::Forget(uid)),
            Finished::Other => {}
        }
    }
}
