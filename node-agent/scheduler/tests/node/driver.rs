//! A model of a node, which tells the scheduler of events.

mod checks;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use corelane_model::Strategy;
use corelane_scheduler::*;

pub(crate) use crate::common::config;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum State {
    Starting,
    Running(CallId),
    Paused(CallId),
    Idle,
    Frozen,
    Stopping,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Sandbox {
    pub(crate) function: RevisionId,
    pub(crate) state: State,
    pub(crate) placement: Placement,
    /// A start cannot be moved, so it may still share a core after `Adaptive` has gone, or
    /// once it has stalled.
    may_share: bool,
}

pub(crate) struct Node {
    pub(crate) scheduler: Scheduler,
    pub(crate) config: Config,
    pub(crate) now: Duration,
    pub(crate) specs: BTreeMap<RevisionId, RevisionSpec>,
    pub(crate) preparing: BTreeSet<RevisionId>,
    pub(crate) sandboxes: BTreeMap<SandboxId, Sandbox>,
    /// The calls that have had neither a `Run` nor a `Refuse`, and were not cancelled.
    pub(crate) waiting: BTreeMap<CallId, RevisionId>,
    pub(crate) log: Vec<Action>,
    prepared: BTreeSet<RevisionId>,
    pub(crate) time_paused: BTreeMap<CallId, Duration>,
}

impl Node {
    pub(crate) fn new(config: Config) -> Self {
        Self {
            scheduler: Scheduler::new(config),
            config,
            now: Duration::ZERO,
            specs: BTreeMap::new(),
            preparing: BTreeSet::new(),
            sandboxes: BTreeMap::new(),
            waiting: BTreeMap::new(),
            log: Vec::new(),
            prepared: BTreeSet::new(),
            time_paused: BTreeMap::new(),
        }
    }

    /// Reports any event, and carries out the actions that follow.
    pub(crate) fn tell(&mut self, event: impl FnOnce(&mut Scheduler, Duration)) {
        event(&mut self.scheduler, self.now);
        while let Some(action) = self.scheduler.poll_action() {
            self.carry_out(action);
            self.log.push(action);
        }
    }

    pub(crate) fn configure(&mut self, config: Config) {
        self.config = config;
        for sandbox in self.sandboxes.values_mut() {
            sandbox.may_share |= config.strategy == Strategy::Adaptive;
        }
        self.tell(|it, now| it.set_config(now, config));
    }

    pub(crate) fn add(&mut self, memory: u64, min_warm: usize) -> RevisionId {
        self.add_spec(RevisionSpec {
            memory,
            min_warm,
            ..RevisionSpec::default()
        })
    }

    pub(crate) fn add_to(&mut self, tenant: u64, memory: u64) -> RevisionId {
        self.add_spec(RevisionSpec {
            memory,
            tenant,
            ..RevisionSpec::default()
        })
    }

    pub(crate) fn add_spec(&mut self, spec: RevisionSpec) -> RevisionId {
        let function = self.scheduler.add_revision(self.now, spec);
        self.specs.insert(function, spec);
        self.tell(|_, _| {});
        function
    }

    pub(crate) fn replace(&mut self, old: RevisionId, new: RevisionId) {
        for function in self.waiting.values_mut().filter(|it| **it == old) {
            *function = new;
        }
        self.tell(|it, now| it.replace_revision(now, old, new));
    }

    pub(crate) fn call(&mut self, function: RevisionId, bytes: u64) -> CallId {
        let request = Request {
            queued_bytes: bytes,
            payload_bytes: bytes,
            route: bytes % 3,
        };
        self.request(function, request)
    }

    pub(crate) fn request(&mut self, function: RevisionId, request: Request) -> CallId {
        let call = self.scheduler.handle_arrival(self.now, function, request);
        assert!(self.waiting.insert(call, function).is_none());
        self.tell(|_, _| {});
        call
    }

    pub(crate) fn cancel(&mut self, call: CallId) {
        self.waiting.remove(&call);
        self.tell(|it, now| it.handle_cancel(now, call));
    }

    pub(crate) fn prepared(&mut self, function: RevisionId, ok: bool) {
        assert!(self.preparing.remove(&function));
        if ok {
            self.prepared.insert(function);
        }
        self.tell(|it, now| it.handle_prepared(now, function, ok));
    }

    pub(crate) fn ready(&mut self, sandbox: SandboxId) {
        assert_eq!(self.set(sandbox, State::Idle), State::Starting);
        self.tell(|it, now| it.handle_ready(now, sandbox));
    }

    pub(crate) fn lose(&mut self, sandbox: SandboxId) {
        let was = self.set(sandbox, State::Frozen);
        assert!(matches!(was, State::Starting | State::Idle | State::Frozen));
        self.tell(|it, now| it.handle_lost(now, sandbox));
        assert_eq!(self.sandboxes[&sandbox].state, State::Stopping);
    }

    pub(crate) fn stall(&mut self, id: SandboxId) {
        let sandbox = self.sandboxes.get_mut(&id).expect("no such sandbox");
        sandbox.may_share = true;
        self.tell(|it, now| it.handle_stalled(now, id));
    }

    pub(crate) fn gone(&mut self, sandbox: SandboxId) {
        assert_eq!(self.set(sandbox, State::Stopping), State::Stopping);
        self.sandboxes.remove(&sandbox);
        self.tell(|it, now| it.handle_gone(now, sandbox));
    }

    pub(crate) fn finish(&mut self, call: CallId, reusable: bool) {
        self.finish_having_used(call, reusable, None);
    }

    pub(crate) fn finish_having_used(
        &mut self,
        call: CallId,
        reusable: bool,
        usage: Option<Usage>,
    ) {
        self.end(call, reusable, |it, now| {
            it.handle_finish(now, call, reusable, usage);
        });
    }

    pub(crate) fn withdraw(&mut self, call: CallId, reusable: bool) {
        self.end(call, reusable, |it, now| {
            it.handle_unrun(now, call, reusable);
        });
    }

    fn end(&mut self, call: CallId, reusable: bool, event: impl FnOnce(&mut Scheduler, Duration)) {
        let sandbox = [State::Running(call), State::Paused(call)]
            .map(|it| self.all(it))
            .concat()[0];
        self.set(sandbox, State::Idle);
        self.tell(event);
        assert!(reusable || self.sandboxes[&sandbox].state == State::Stopping);
    }

    /// Lets time pass, and fires each timeout when it is due.
    pub(crate) fn wait(&mut self, millis: u64) {
        let end = self.now + Duration::from_millis(millis);
        while let Some(due) = self.scheduler.poll_timeout().filter(|&due| due <= end) {
            self.advance(self.now.max(due));
            self.tell(|it, now| it.handle_timeout(now));
        }
        self.advance(end);
    }

    fn advance(&mut self, to: Duration) {
        for call in self.paused() {
            *self.time_paused.entry(call).or_default() += to - self.now;
        }
        self.now = to;
    }

    /// Lets every fetch, start and stop succeed at once.
    pub(crate) fn settle(&mut self) {
        for _ in 0..10_000 {
            if self.answer_one() {
                continue;
            }
            // The end of a prewarm asks for a timeout at once.
            if self.scheduler.poll_timeout() != Some(Duration::ZERO) {
                return;
            }
            self.tell(|it, now| it.handle_timeout(now));
        }
        panic!("sandboxes start and stop for ever");
    }

    /// Lets one fetch, start or stop succeed, and says whether there was any.
    pub(crate) fn answer_one(&mut self) -> bool {
        if let Some(&function) = self.preparing.first() {
            self.prepared(function, true);
        } else if let Some(&sandbox) = self.all(State::Stopping).first() {
            self.gone(sandbox);
        } else if let Some(&sandbox) = self.all(State::Starting).first() {
            self.ready(sandbox);
        } else {
            return false;
        }
        true
    }

    /// A call with no payload, which gets whatever sandbox it needs at once.
    pub(crate) fn send(&mut self, function: RevisionId) -> CallId {
        let call = self.call(function, 0);
        self.settle();
        call
    }

    /// A whole call, on a node with a free core.
    pub(crate) fn serve(&mut self, function: RevisionId, millis: u64) {
        let call = self.send(function);
        self.wait(millis);
        self.finish(call, true);
    }

    pub(crate) fn all(&self, state: State) -> Vec<SandboxId> {
        let found = self.sandboxes.iter().filter(|(_, it)| it.state == state);
        found.map(|(&id, _)| id).collect()
    }

    pub(crate) fn running(&self) -> Vec<CallId> {
        let call = |sandbox: &Sandbox| match sandbox.state {
            State::Running(call) => Some(call),
            _ => None,
        };
        self.sandboxes.values().filter_map(call).collect()
    }

    pub(crate) fn paused(&self) -> Vec<CallId> {
        let call = |sandbox: &Sandbox| match sandbox.state {
            State::Paused(call) => Some(call),
            _ => None,
        };
        self.sandboxes.values().filter_map(call).collect()
    }

    pub(crate) fn refusal(&self, id: CallId) -> Option<Refusal> {
        self.log.iter().find_map(|&action| match action {
            Action::Refuse { call, refusal } if call == id => Some(refusal),
            _ => None,
        })
    }

    pub(crate) fn count(&self, wanted: impl Fn(&Action) -> bool) -> usize {
        self.log.iter().filter(|action| wanted(action)).count()
    }

    pub(crate) fn starts(&self) -> usize {
        self.count(|action| matches!(action, Action::Start { .. }))
    }

    pub(crate) fn memory_of(&self, tenant: u64) -> u64 {
        let specs = self.sandboxes.values().map(|it| self.specs[&it.function]);
        specs
            .filter(|it| it.tenant == tenant)
            .map(|it| it.memory)
            .sum()
    }
}
