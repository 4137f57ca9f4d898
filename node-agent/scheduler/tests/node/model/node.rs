//! Tells a scheduler of events, and checks each of its actions against its promises.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use corelane_model::Strategy;
use corelane_scheduler::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum State {
    Starting,
    Running,
    Paused,
    Idle,
    Frozen,
    Stopping,
}

#[derive(Debug)]
pub(crate) struct Sandbox {
    pub(crate) function: RevisionId,
    pub(crate) state: State,
    pub(crate) placement: Placement,
    pub(crate) calls: BTreeSet<CallKey>,
    /// When it entered its state.
    since: Duration,
    /// A call has left it unfit for more.
    is_spoiled: bool,
    /// A start cannot be moved, so it may still share a core after `Adaptive` has gone, or
    /// once it has stalled.
    may_share: bool,
}

/// What has become of a call.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Record {
    pub(crate) arrival: Duration,
    pub(crate) queued: Duration,
    pub(crate) paused: Duration,
    pub(crate) longest_pause: Duration,
    /// Since it last had any time to run.
    pause: Duration,
    /// When it left its sandbox.
    pub(crate) end: Option<Duration>,
    refusal: Option<Refusal>,
    sandbox: Option<SandboxId>,
    /// It may run where its parent does, which an earlier strategy may have chosen.
    is_child: bool,
}

pub(crate) struct Node {
    pub(crate) scheduler: Scheduler,
    pub(crate) config: Config,
    pub(crate) now: Duration,
    pub(crate) specs: BTreeMap<RevisionId, RevisionSpec>,
    pub(crate) preparing: BTreeSet<RevisionId>,
    pub(crate) sandboxes: BTreeMap<SandboxId, Sandbox>,
    /// The calls that have had neither a sandbox nor a `Refuse`, and were not cancelled.
    pub(crate) waiting: BTreeMap<CallKey, RevisionId>,
    pub(crate) records: BTreeMap<CallKey, Record>,
    pub(crate) log: Vec<Action>,
    /// How much of the log `next_action` has given out.
    answered: usize,
    prepared: BTreeSet<RevisionId>,
    /// Starting or running, so that a tick need not look at the others.
    on_cores: BTreeSet<SandboxId>,
    /// A child runs on its parent's core, even where each call has a core to itself.
    has_children: bool,
}

/// Events.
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
            records: BTreeMap::new(),
            log: Vec::new(),
            answered: 0,
            prepared: BTreeSet::new(),
            on_cores: BTreeSet::new(),
            has_children: false,
        }
    }

    /// Reports any event, and carries out the actions that follow.
    pub(crate) fn tell(&mut self, event: impl FnOnce(&mut Scheduler, Duration)) {
        event(&mut self.scheduler, self.now);
        self.carry_out_actions();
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
        self.carry_out_actions();
        function
    }

    pub(crate) fn replace(&mut self, old: RevisionId, new: RevisionId) {
        for function in self.waiting.values_mut().filter(|it| **it == old) {
            *function = new;
        }
        self.tell(|it, now| it.replace_revision(now, old, new));
    }

    pub(crate) fn call(&mut self, function: RevisionId, bytes: u64) -> CallKey {
        let request = Request {
            queued_bytes: bytes,
            payload_bytes: bytes,
            route: bytes % 3,
        };
        self.request(function, request)
    }

    pub(crate) fn request(&mut self, function: RevisionId, request: Request) -> CallKey {
        let call = self
            .scheduler
            .handle_arrival(self.now, Duration::ZERO, function, request);
        self.admit(call, function, false)
    }

    pub(crate) fn call_from(&mut self, parent: CallKey, function: RevisionId) -> CallKey {
        let request = Request::default();
        let call = (self.scheduler).handle_child_arrival(self.now, parent, function, request);
        self.admit(call, function, true)
    }

    /// A call that has `waited` on another node.
    pub(crate) fn call_late(&mut self, function: RevisionId, waited: Duration) -> CallKey {
        let request = Request::default();
        let call = (self.scheduler).handle_arrival(self.now, waited, function, request);
        self.admit(call, function, false)
    }

    fn admit(&mut self, call: CallKey, function: RevisionId, is_child: bool) -> CallKey {
        self.has_children |= is_child;
        let record = Record {
            arrival: self.now,
            is_child,
            ..Record::default()
        };
        assert!(self.records.insert(call, record).is_none());
        self.waiting.insert(call, function);
        self.carry_out_actions();
        call
    }

    pub(crate) fn cancel(&mut self, call: CallKey) {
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
        self.shift(sandbox, &[State::Starting], State::Idle);
        self.tell(|it, now| it.handle_ready(now, sandbox));
    }

    pub(crate) fn lose(&mut self, sandbox: SandboxId) {
        let losable = [State::Starting, State::Idle, State::Frozen];
        self.shift(sandbox, &losable, State::Frozen);
        self.tell(|it, now| it.handle_lost(now, sandbox));
        assert_eq!(self.sandboxes[&sandbox].state, State::Stopping);
    }

    pub(crate) fn stall(&mut self, sandbox: SandboxId) {
        self.sandbox(sandbox).may_share = true;
        self.tell(|it, now| it.handle_stalled(now, sandbox));
    }

    pub(crate) fn gone(&mut self, sandbox: SandboxId) {
        let state = self.sandboxes.remove(&sandbox).map(|it| it.state);
        assert_eq!(state, Some(State::Stopping));
        self.tell(|it, now| it.handle_gone(now, sandbox));
    }

    pub(crate) fn finish(&mut self, call: CallKey, reusable: bool) {
        self.finish_having_used(call, reusable, None);
    }

    pub(crate) fn finish_having_used(
        &mut self,
        call: CallKey,
        reusable: bool,
        usage: Option<Usage>,
    ) {
        self.end(call, reusable, |it, now| {
            it.handle_finish(now, call, reusable, usage);
        });
    }

    pub(crate) fn withdraw(&mut self, call: CallKey, reusable: bool) {
        self.end(call, reusable, |it, now| {
            it.handle_unrun(now, call, reusable);
        });
    }

    fn end(&mut self, call: CallKey, reusable: bool, event: impl FnOnce(&mut Scheduler, Duration)) {
        let id = self.sandbox_of(call).expect("it has no sandbox");
        let is_last = self.sandboxes[&id].calls.len() == 1;
        if is_last {
            self.shift(id, &[State::Running, State::Paused], State::Idle);
        }
        self.record(call).end = Some(self.now);
        let sandbox = self.sandbox(id);
        sandbox.calls.remove(&call);
        sandbox.is_spoiled |= !reusable;
        let must_stop = is_last && sandbox.is_spoiled;
        self.tell(event);
        assert!(!must_stop || self.sandboxes[&id].state == State::Stopping);
    }

    /// Lets time pass, and fires each timeout when it is due.
    pub(crate) fn wait(&mut self, millis: u64) {
        let end = self.now + Duration::from_millis(millis);
        while let Some(due) = self.scheduler.poll_timeout().filter(|&due| due <= end) {
            self.now = self.now.max(due);
            self.tell(|it, now| it.handle_timeout(now));
        }
        self.now = end;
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
        } else if let Some(sandbox) = self.first(State::Stopping) {
            self.gone(sandbox);
        } else if let Some(sandbox) = self.first(State::Starting) {
            self.ready(sandbox);
        } else {
            return false;
        }
        true
    }

    /// A call with no payload, which gets whatever sandbox it needs at once.
    pub(crate) fn send(&mut self, function: RevisionId) -> CallKey {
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
}

/// What it knows.
impl Node {
    /// Each action once, for whoever answers them all.
    pub(super) fn next_action(&mut self) -> Option<Action> {
        self.carry_out_actions();
        let action = *self.log.get(self.answered)?;
        self.answered += 1;
        Some(action)
    }

    pub(super) fn on_cores(&self) -> impl Iterator<Item = (SandboxId, &Sandbox)> {
        self.on_cores.iter().map(|id| (*id, &self.sandboxes[id]))
    }

    pub(crate) fn all(&self, state: State) -> Vec<SandboxId> {
        let found = self.sandboxes.iter().filter(|(_, it)| it.state == state);
        found.map(|(&id, _)| id).collect()
    }

    pub(crate) fn first(&self, state: State) -> Option<SandboxId> {
        let mut sandboxes = self.sandboxes.iter();
        sandboxes.find_map(|(&id, it)| (it.state == state).then_some(id))
    }

    pub(crate) fn running(&self) -> Vec<CallKey> {
        self.calls_that_are(State::Running)
    }

    pub(crate) fn paused(&self) -> Vec<CallKey> {
        self.calls_that_are(State::Paused)
    }

    fn calls_that_are(&self, state: State) -> Vec<CallKey> {
        let found = self.sandboxes.values().filter(|it| it.state == state);
        found.flat_map(|it| &it.calls).copied().collect()
    }

    /// Of a call that is running or paused.
    pub(crate) fn sandbox_of(&self, call: CallKey) -> Option<SandboxId> {
        let record = &self.records[&call];
        record.sandbox.filter(|_| record.end.is_none())
    }

    pub(crate) fn refusal(&self, call: CallKey) -> Option<Refusal> {
        self.records[&call].refusal
    }

    pub(crate) fn refusals(&self) -> Vec<Refusal> {
        let refusal = |action: &Action| match *action {
            Action::Refuse { refusal, .. } => Some(refusal),
            _ => None,
        };
        self.log.iter().filter_map(refusal).collect()
    }

    pub(crate) fn count(&self, wanted: impl Fn(&Action) -> bool) -> usize {
        self.log.iter().filter(|action| wanted(action)).count()
    }

    pub(crate) fn starts(&self) -> usize {
        self.count(|action| matches!(action, Action::Start { .. }))
    }

    pub(crate) fn sandboxes_of(&self, function: RevisionId) -> usize {
        let own = self.sandboxes.values().filter(|it| it.function == function);
        own.count()
    }

    pub(crate) fn memory(&self) -> u64 {
        self.sandbox_specs().map(|it| it.memory).sum()
    }

    pub(crate) fn memory_of(&self, tenant: u64) -> u64 {
        let own = self.sandbox_specs().filter(|it| it.tenant == tenant);
        own.map(|it| it.memory).sum()
    }

    fn sandbox_specs(&self) -> impl Iterator<Item = &RevisionSpec> {
        self.sandboxes.values().map(|it| &self.specs[&it.function])
    }
}

/// The scheduler's promises.
impl Node {
    fn carry_out_actions(&mut self) {
        while let Some(action) = self.scheduler.poll_action() {
            self.carry_out(action);
            self.log.push(action);
        }
    }

    fn carry_out(&mut self, action: Action) {
        use State::{Frozen, Idle, Paused, Running, Stopping};
        let strategy = self.config.strategy;
        match action {
            Action::Prepare { revision } => assert!(self.preparing.insert(revision)),
            Action::Start {
                sandbox,
                revision,
                placement,
            } => self.start(sandbox, revision, placement),
            Action::Run {
                call,
                sandbox,
                placement,
                ..
            } => {
                let is_as_promised = (placement != Placement::Shared) == strategy.pins();
                assert!(is_as_promised || self.records[&call].is_child);
                assert!(
                    self.shift(sandbox, &[Idle, Frozen], Running)
                        .calls
                        .is_empty()
                );
                self.pin(sandbox, placement);
                self.begin(call, sandbox);
            }
            Action::Join { call, sandbox, .. } => {
                assert!(matches!(strategy, Strategy::Adaptive | Strategy::Shared));
                let joined = self.shift(sandbox, &[Running], Running);
                let (calls, function) = (joined.calls.len(), joined.function);
                assert!(calls < self.specs[&function].concurrency);
                self.begin(call, sandbox);
            }
            Action::Freeze { sandbox } => _ = self.shift(sandbox, &[Idle], Frozen),
            Action::Pause { sandbox } => {
                let function = self.shift(sandbox, &[Running], Paused).function;
                assert!(self.specs[&function].pausable && strategy == Strategy::Adaptive);
            }
            Action::Resume { sandbox, placement } => {
                assert!(placement != Placement::Shared || strategy != Strategy::Adaptive);
                self.shift(sandbox, &[Running, Paused], Running);
                self.pin(sandbox, placement);
            }
            Action::Measure { sandbox } => assert_eq!(self.sandboxes[&sandbox].state, Running),
            Action::Stop { sandbox } => _ = self.shift(sandbox, &[Idle, Frozen], Stopping),
            Action::Refuse { call, refusal } => {
                assert!(self.waiting.remove(&call).is_some(), "answered twice");
                self.dequeued(call).refusal = Some(refusal);
            }
        }
    }

    fn start(&mut self, id: SandboxId, function: RevisionId, placement: Placement) {
        assert!(self.prepared.contains(&function), "started with no image");
        let spec = self.specs[&function];
        if let Some(most) = spec.max_sandboxes {
            let of_any_revision = self.sandbox_specs().filter(|it| it.name == spec.name);
            let is_within = of_any_revision.count() < most || self.sandboxes_of(function) == 0;
            assert!(is_within, "too many sandboxes");
        }
        let sandbox = Sandbox {
            function,
            state: State::Starting,
            placement,
            calls: BTreeSet::new(),
            since: self.now,
            is_spoiled: false,
            may_share: false,
        };
        assert!(self.sandboxes.insert(id, sandbox).is_none());
        self.on_cores.insert(id);
        self.pin(id, placement);
        assert!(self.memory() <= self.config.memory_pool, "pool exceeded");
        let held = self.memory_of(spec.tenant);
        assert!(held <= self.config.tenant_memory, "tenant's limit exceeded");
    }

    fn begin(&mut self, call: CallKey, id: SandboxId) {
        let function = self.waiting.remove(&call).expect("answered twice");
        let sandbox = self.sandbox(id);
        assert!(sandbox.function == function && !sandbox.is_spoiled);
        sandbox.calls.insert(call);
        self.dequeued(call).sandbox = Some(id);
    }

    fn pin(&mut self, id: SandboxId, placement: Placement) {
        let is_adaptive = self.config.strategy == Strategy::Adaptive;
        let sandbox = self.sandbox(id);
        (sandbox.placement, sandbox.may_share) = (placement, is_adaptive);
        let Placement::Core(core) = placement else {
            return;
        };
        assert!(core < self.config.cores);
        if is_adaptive || self.has_children {
            return;
        }
        let is_there = |it: &(&SandboxId, &Sandbox)| *it.0 != id && it.1.placement == placement;
        for (_, other) in self.sandboxes.iter().filter(is_there) {
            let is_off = matches!(other.state, State::Frozen | State::Stopping);
            let may_share = other.may_share && other.state == State::Starting;
            assert!(is_off || may_share, "core {core} given twice");
        }
    }

    fn shift(&mut self, id: SandboxId, from: &[State], to: State) -> &Sandbox {
        let sandbox = self.sandboxes.get_mut(&id).expect("no such sandbox");
        assert!(from.contains(&sandbox.state), "{sandbox:?} became {to:?}");
        let time = self.now - sandbox.since;
        for call in &sandbox.calls {
            let record = self.records.get_mut(call).expect("no such call");
            if sandbox.state == State::Paused {
                record.paused += time;
                record.pause += time;
                record.longest_pause = record.longest_pause.max(record.pause);
            } else if !time.is_zero() {
                record.pause = Duration::ZERO;
            }
        }
        (sandbox.state, sandbox.since) = (to, self.now);
        match to {
            State::Starting | State::Running => self.on_cores.insert(id),
            _ => self.on_cores.remove(&id),
        };
        sandbox
    }

    fn dequeued(&mut self, call: CallKey) -> &mut Record {
        let now = self.now;
        let record = self.record(call);
        record.queued = now - record.arrival;
        record
    }

    fn record(&mut self, call: CallKey) -> &mut Record {
        self.records.get_mut(&call).expect("no such call")
    }

    fn sandbox(&mut self, id: SandboxId) -> &mut Sandbox {
        self.sandboxes.get_mut(&id).expect("no such sandbox")
    }
}
