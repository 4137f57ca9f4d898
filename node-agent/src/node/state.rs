//! All that the node's lock guards, and how an event in one part reaches the others.
//!
//! Nothing here waits. Whatever would is given back as [`Effects`].

use std::{mem, sync::Arc, time::Duration};

use corelane_model::{NodePolicy, NodeReport, Revision, Rollout};
use corelane_scheduler::{
    Action, CallKey, ChainLimit, Config, Placement, Refusal, RevisionId, SandboxId, Scheduler,
    Usage, background,
};
use tokio_util::sync::CancellationToken;

use super::{
    call_table::{
        Arrival, Assignment, CallTable, Clock, Entry, Position, Release, Verdict, VerdictSender,
        Waiter, Work,
    },
    forwarding::{Decision, Exchange, Forwarding},
    readiness::{Readiness, Unready},
};
use crate::{
    common::{
        error::{CallError, StartError, StartFailure},
        phase::Phase,
    },
    functions::{Functions, Isolation, warm_state::WarmState},
    observe::{Observer, Tally, Timeline},
    pod::Cores,
    resources::Resources,
    sandboxes::{
        CgroupWrites, CpuReadings, Event, Instance, Launch, Permissions, Runtime, Sandbox,
        Sandboxes, Slot, protocol,
    },
};

pub(super) struct State<R: Runtime> {
    pub(super) scheduler: Scheduler,
    pub(super) calls: CallTable<R::Sandbox>,
    pub(super) functions: Functions<R::Image>,
    pub(super) sandboxes: Sandboxes<R::Sandbox>,
    pub(super) forwarding: Forwarding,
    pub(super) isolation: Isolation,
    pub(super) readiness: Readiness,
    /// The time of the event in hand.
    now: Duration,
    /// When the scheduler will next be told the time.
    timer: Option<Duration>,
    policy: NodePolicy,
    resources: Resources,
    observer: Observer,
    tally: Tally,
    /// The previous agent's, until the configuration says which functions there still are.
    warm_state: WarmState,
    effects: Effects<R>,
}

/// What an event leaves to be done once the lock is free.
pub(super) struct Effects<R: Runtime> {
    pub(super) cgroup_writes: CgroupWrites<R::Sandbox>,
    pub(super) tasks: Vec<Task<R>>,
    pub(super) timer_moved: bool,
    pub(super) reports_changed: bool,
    /// No sandbox had time for work after a reply before.
    pub(super) window_opened: bool,
}

pub(super) enum Task<R: Runtime> {
    /// Answer with [`State::handle_image`], unless the token fires first.
    Pull(RevisionId, Arc<Revision>, CancellationToken),
    Launch(Launch<R>),
    /// Answer with [`State::handle_usage`].
    Measure(SandboxId, Option<CallKey>, Arc<Instance<R::Sandbox>>),
    Offer(Exchange),
}

impl<R: Runtime> Default for Effects<R> {
    fn default() -> Self {
        Self {
            cgroup_writes: CgroupWrites::default(),
            tasks: Vec::new(),
            timer_moved: false,
            reports_changed: false,
            window_opened: false,
        }
    }
}

impl<R: Runtime> State<R> {
    pub(super) fn new(resources: Resources, observer: Observer) -> Self {
        let (policy, cores) = (NodePolicy::default(), resources.cores().borrow().clone());
        let mut state = Self {
            scheduler: Scheduler::new(Config::default()),
            calls: CallTable::new(),
            functions: Functions::new(resources.memory_pool(&policy)),
            sandboxes: Sandboxes::new(cores),
            forwarding: Forwarding::new(policy.spill_over),
            isolation: Isolation::default(),
            readiness: Readiness::new(),
            now: Duration::ZERO,
            timer: None,
            policy,
            resources,
            observer,
            tally: Tally::default(),
            warm_state: WarmState::new(),
            effects: Effects::default(),
        };
        state.configure_scheduler();
        state
    }

    /// Applies an event, and carries out all that the scheduler then decides.
    pub(super) fn apply<T>(
        &mut self,
        now: Duration,
        event: impl FnOnce(&mut Self) -> T,
    ) -> (T, Effects<R>) {
        self.now = now;
        let outcome = event(self);
        self.dispatch();
        while self.forward() {
            self.dispatch();
        }
        self.effects.cgroup_writes = self.sandboxes.settle(&mut self.scheduler);
        let timers = [
            self.scheduler.poll_timeout(),
            self.forwarding.poll_timeout(),
        ];
        // A timer that fires early is harmless, so most calls need not touch it.
        if let Some(due) = timers.into_iter().flatten().min()
            && self.timer.is_none_or(|timer| due < timer)
        {
            (self.timer, self.effects.timer_moved) = (Some(due), true);
        }
        (outcome, mem::take(&mut self.effects))
    }

    // The scheduler's actions.

    fn dispatch(&mut self) {
        let now = self.now;
        while let Some(action) = self.scheduler.poll_action() {
            match action {
                Action::Prepare { revision } => self.pull(revision),
                Action::Start {
                    sandbox,
                    revision,
                    placement,
                } => self.launch(sandbox, revision, placement),
                Action::Run {
                    call,
                    sandbox,
                    placement,
                    cold_start,
                } => {
                    self.sandboxes.run(now, sandbox, call, placement);
                    self.assign(call, sandbox, cold_start);
                }
                Action::Join {
                    call,
                    sandbox,
                    cold_start,
                } => self.assign(call, sandbox, cold_start),
                Action::Freeze { sandbox } => self.sandboxes.freeze(now, sandbox),
                Action::Pause { sandbox } => self.sandboxes.pause(now, sandbox),
                Action::Resume { sandbox, placement } => {
                    self.sandboxes.resume(now, sandbox, placement);
                }
                Action::Measure { sandbox } => self.measure(sandbox),
                Action::Stop { sandbox } => self.stop(sandbox),
                Action::Refuse { call, refusal } => self.refuse(call, refusal),
            }
        }
        if self.functions.take_changed() {
            self.effects.reports_changed = true;
            self.check_ready();
        }
    }

    /// Says whether anything was decided.
    fn forward(&mut self) -> bool {
        let (phase, mut has_decided) = (self.readiness.phase(), false);
        while let Some(decision) =
            (self.forwarding).poll(self.now, &mut self.scheduler, &self.functions, phase)
        {
            match decision {
                Decision::Offer(exchange) => self.effects.tasks.push(Task::Offer(exchange)),
                Decision::Keep(call) => self.calls.dismiss(call, Ok(Verdict::Keep)),
                Decision::Forward(call, to) => self.calls.dismiss(call, Ok(Verdict::Forward(to))),
            }
            has_decided = true;
        }
        has_decided
    }

    fn pull(&mut self, id: RevisionId) {
        let Some(deployed) = self.functions.get(id) else {
            return;
        };
        if deployed.refusal().is_some() {
            return self.scheduler.handle_prepared(self.now, id, false);
        }
        let task = Task::Pull(id, deployed.revision().clone(), deployed.retired());
        self.effects.tasks.push(task);
    }

    fn launch(&mut self, id: SandboxId, revision_id: RevisionId, placement: Placement) {
        let deployed = (self.functions.get(revision_id)).filter(|it| it.refusal().is_none());
        let Some((deployed, image)) = deployed.and_then(|it| Some((it, it.image()?))) else {
            // The event that asked for this start went on to retire or refuse the revision.
            return self.scheduler.handle_lost(self.now, id);
        };
        let (key, revision, stop) = (
            deployed.key(),
            deployed.revision(),
            CancellationToken::new(),
        );
        let log = (self.observer.log()).for_revision(revision, protocol::log_marker(revision));
        let history = (self.sandboxes).begin_history(self.now, revision_id, key, log);
        self.effects.tasks.push(Task::Launch(Launch {
            id,
            key: key.clone(),
            revision: revision.clone(),
            image: image.clone(),
            permissions: Permissions::new(&self.policy, revision),
            cpus: self.sandboxes.cpus().set(placement),
            history: history.clone(),
            retired: deployed.retired(),
            stop: stop.clone(),
        }));
        let slot = Slot::new(revision_id, deployed.tenant(), placement, history, stop);
        (self.sandboxes).insert(self.now, id, slot, self.policy.strategy);
    }

    fn assign(&mut self, call: CallKey, id: SandboxId, cold_start: Option<Duration>) {
        let (slot, cpus) = (&self.sandboxes[id], self.sandboxes.cpus());
        let (Some(instance), Some(placement)) = (slot.instance(), slot.placement()) else {
            unreachable!("the scheduler runs calls only in thawed sandboxes");
        };
        let joins = slot.latest_call() != Some(call);
        let paused = instance.pauses().begin_call(self.now, joins);
        // It may have changed since the sandbox started.
        let latest = self.functions.get(slot.revision()).map(|it| it.revision());
        let timeout = latest.map_or(instance.revision().timeout, |it| it.timeout);
        let has_window = self.policy.strategy.allows_background_work();
        self.calls.start(self.now, call, |waited| Assignment {
            call,
            sandbox: id,
            instance: instance.clone(),
            core: cpus.core(placement),
            shared_cores: cpus.shared(placement),
            timeout,
            window: has_window.then(|| timeout.min(background::WINDOW)),
            clock: Clock::start(self.now, waited, cold_start, paused),
            joins,
        });
        self.functions.note_call(slot.revision());
        self.tally.began += 1;
    }

    fn measure(&mut self, id: SandboxId) {
        let slot = &self.sandboxes[id];
        if let Some(instance) = slot.instance() {
            let task = Task::Measure(id, slot.latest_call(), instance.clone());
            self.effects.tasks.push(task);
        }
    }

    fn stop(&mut self, id: SandboxId) {
        let Some(revision) = self.sandboxes.get(id).map(Slot::revision) else {
            return self.scheduler.handle_gone(self.now, id);
        };
        let may_work = |it: &_| may_work(it, &self.policy, &self.functions);
        self.sandboxes.stop(self.now, &self.scheduler, id, may_work);
        self.note_change(revision);
    }

    fn refuse(&mut self, call: CallKey, refusal: Refusal) {
        let Some(key) = self.calls.function_of(call) else {
            return;
        };
        let deployed = self.functions.serving(key).map(|id| &self.functions[id]);
        let error = match (refusal, deployed) {
            (Refusal::QueueFull, _) => CallError::QueueFull("queue.maxCalls"),
            (Refusal::QueueBytes, _) => CallError::QueueFull("queue.maxBytes"),
            (Refusal::QueueShare, _) => CallError::QueueFull("limits.namespaceQueuePercent"),
            (Refusal::QueueTimeout, _) => CallError::QueueTimeout,
            (Refusal::ChainTooLarge(limit), _) => CallError::ChainTooLarge(field_of(limit)),
            (Refusal::ChainBlocked(limit), _) => CallError::ChainBlocked(field_of(limit)),
            _ if self.readiness.phase() == Phase::Stopped => CallError::Draining,
            (Refusal::Removed, _) | (_, None) => CallError::UnknownFunction(key.to_string()),
            (Refusal::TooLarge, Some(deployed)) => CallError::Start(StartError::ExceedsPool {
                memory: deployed.revision().memory,
                pool: self.memory_pool(),
            }),
            (Refusal::PrepareFailed(_) | Refusal::StartFailed(_), Some(deployed)) => {
                let error = deployed.refusal().or(deployed.start_error());
                error.cloned().unwrap_or_else(StartError::replaced).into()
            }
        };
        self.tally.refused += u64::from(error.retry_delay().is_some());
        self.calls.dismiss(Position::Queued(call), Err(error));
    }

    // Calls.

    /// Gives the timeline its function's name and metrics.
    pub(super) fn label(&self, timeline: &mut Timeline, function: &str) {
        let labels = self.functions.labels(function, &self.observer);
        timeline.name(function, labels.map(|(key, _)| key));
        timeline.series = labels.and_then(|(_, series)| series.cloned());
    }

    pub(super) fn enqueue(
        &mut self,
        timeline: &mut Timeline,
        arrival: &Arrival,
        sender: VerdictSender<R::Sandbox>,
    ) -> Result<Position, CallError> {
        let (parent, request, entry) = (arrival.parent, arrival.request, arrival.entry);
        self.label(timeline, arrival.function);
        if self.readiness.phase() == Phase::Stopped {
            return Err(CallError::Draining);
        } else if !self.readiness.is_configured() {
            return Err(CallError::NotReady);
        }
        let (now, key, scheduler) = (self.now, &timeline.function, &mut self.scheduler);
        // A child stays with its parent, whose core it can have, unless it cannot run here.
        let may_spill = entry == Entry::Fresh && parent.is_none();
        if matches!(entry, Entry::Fresh | Entry::Returned)
            && let Some(ticket) =
                (self.forwarding).hold(now, scheduler, &self.functions, key, request, may_spill)
        {
            self.calls.hold(ticket, sender);
            return Ok(Position::Held(ticket));
        }
        let revision = self.functions.serving(key);
        let revision = revision.ok_or_else(|| self.forwarding.unserved(key))?;
        if let Some(refusal) = self.functions[revision].refusal() {
            return Err(refusal.clone().into());
        }
        if entry == Entry::FromPeer {
            self.forwarding.note_arrival_from_peer(revision);
        }
        let call = match parent {
            Some(parent) => scheduler.handle_child_arrival(now, parent, revision, request),
            None => scheduler.handle_arrival(now, arrival.age, revision, request),
        };
        let prospect = scheduler.prospect(call, revision, &request);
        if matches!(entry, Entry::Fresh | Entry::Kept) && parent.is_none() {
            self.forwarding.track(scheduler, call, key, request);
        }
        timeline.prospect = Some(prospect);
        let waiter = Waiter::new(now, arrival.age, timeline, prospect);
        self.calls.queue(call, waiter, sender);
        Ok(Position::Queued(call))
    }

    /// For a caller that leaves before it has heard its verdict.
    pub(super) fn cancel(&mut self, position: Position) {
        let was_waiting = self.calls.end_wait(position).is_some();
        match position {
            Position::Held(ticket) => self.forwarding.cancel(ticket),
            Position::Queued(call) if was_waiting => {
                self.scheduler.handle_abandoned(self.now, call);
            }
            // It may have been given a sandbox just as it left.
            Position::Queued(call) => self.finish(call, true, Work::Unrun),
        }
    }

    pub(super) fn release(&mut self, release: Release) {
        let slot = self.sandboxes.get(release.sandbox);
        let instance = slot.and_then(Slot::instance);
        let is_reusable =
            release.is_reusable && instance.is_some_and(|it| !it.is_outdated(&self.policy));
        if let Some(window) = release.window {
            self.effects.window_opened = !self.sandboxes.has_open_windows();
            (self.sandboxes).open_window(self.now, &mut self.scheduler, release.sandbox, window);
        }
        self.finish(release.call, is_reusable, release.work);
    }

    fn finish(&mut self, call: CallKey, is_reusable: bool, work: Work) {
        if !self.calls.finish(call) {
            return;
        }
        self.tally.ended += 1;
        match work {
            Work::Ran(usage) => (self.scheduler).handle_finish(self.now, call, is_reusable, usage),
            Work::Unrun => self.scheduler.handle_unrun(self.now, call, is_reusable),
        }
    }

    // Images and sandboxes.

    pub(super) fn handle_image(&mut self, id: RevisionId, image: Result<R::Image, String>) {
        let is_ok = image.is_ok();
        match image {
            Ok(image) => self.functions.note_image(id, image),
            Err(cause) => self.note_failure(id, StartError::Image(cause).into()),
        }
        self.scheduler.handle_prepared(self.now, id, is_ok);
        self.note_change(id);
    }

    pub(super) fn handle_sandbox(&mut self, id: SandboxId, event: Event<R::Sandbox>) {
        let (now, revision) = (self.now, self.sandboxes[id].revision());
        match event {
            Event::Stalled => self.scheduler.handle_stalled(now, id),
            Event::Running(sandbox) => self.sandboxes.note_running(now, id, sandbox),
            Event::Ready(instance) => {
                self.sandboxes.set_ready(id, instance);
                self.functions.note_started(revision);
                self.tally.starts += 1;
                self.scheduler.handle_ready(now, id);
                self.replace_if_outdated(id);
                self.note_change(revision);
            }
            Event::Failed(failure) => {
                self.note_failure(revision, failure);
                self.scheduler.handle_lost(now, id);
                self.note_change(revision);
            }
            Event::Lost => self.scheduler.handle_lost(now, id),
            Event::Gone => {
                self.sandboxes.remove(now, id);
                self.scheduler.handle_gone(now, id);
            }
        }
    }

    /// It counts only if `call` is still the sandbox's latest.
    pub(super) fn handle_usage(&mut self, id: SandboxId, call: Option<CallKey>, usage: Usage) {
        if (self.sandboxes.get(id)).is_some_and(|slot| slot.latest_call() == call) {
            self.scheduler.handle_cpu(self.now, id, usage);
        }
    }

    /// Whether its function has had calls, and another like it could take more.
    pub(super) fn has_been_useful(&self, id: SandboxId) -> bool {
        let slot = &self.sandboxes[id];
        (slot.instance()).is_some_and(|it| !it.is_outdated(&self.policy))
            && (self.functions.get(slot.revision())).is_some_and(|it| it.calls() > 0)
    }

    /// A busy one is replaced when its call ends.
    fn replace_if_outdated(&mut self, id: SandboxId) {
        if (self.sandboxes[id].instance()).is_some_and(|it| it.is_outdated(&self.policy)) {
            self.scheduler.handle_lost(self.now, id);
        }
    }

    fn note_failure(&mut self, id: RevisionId, failure: StartFailure) {
        self.tally.failed_starts += 1;
        self.functions.note_failure(self.now, id, failure);
    }

    fn note_change(&mut self, id: RevisionId) {
        (self.functions).note_change(self.now, &mut self.scheduler, id);
    }

    // Time.

    pub(super) fn now(&self) -> Duration {
        self.now
    }

    pub(super) fn timer(&self) -> Option<Duration> {
        self.timer
    }

    pub(super) fn handle_timeout(&mut self) {
        self.timer = None;
        self.scheduler.handle_timeout(self.now);
    }

    /// Looks at what no event announces.
    pub(super) fn tick(&mut self) {
        (self.functions).advance_rollouts(self.now, &mut self.scheduler);
        self.check_ready();
        self.sandboxes.lend_idle_cores(self.now, &self.scheduler);
        self.forwarding.directory().hang_up_idle();
    }

    pub(super) fn review_windows(&mut self, readings: &CpuReadings) {
        let may_work = |it: &_| may_work(it, &self.policy, &self.functions);
        let (scheduler, busy) = (&mut self.scheduler, self.calls.busy_sandboxes());
        (self.sandboxes).review_windows(self.now, scheduler, readings, &busy, may_work);
    }

    // The configuration.

    pub(super) fn policy(&self) -> &NodePolicy {
        &self.policy
    }

    pub(super) fn memory_pool(&self) -> u64 {
        self.resources.memory_pool(&self.policy)
    }

    pub(super) fn max_queued_bytes(&self) -> u64 {
        self.resources.max_queued_bytes(&self.policy)
    }

    pub(super) fn set_policy(&mut self, policy: NodePolicy) {
        if policy != self.policy {
            self.policy = policy;
            self.functions.set_memory_pool(self.memory_pool());
            for id in self.sandboxes.iter().map(|(id, _)| id).collect::<Vec<_>>() {
                self.replace_if_outdated(id);
            }
            self.forwarding.set_enabled(self.policy.spill_over);
            self.configure_scheduler();
        }
        self.review_refusals();
    }

    pub(super) fn set_cores(&mut self, cores: Cores) {
        self.sandboxes.set_cores(cores);
        self.configure_scheduler();
    }

    fn configure_scheduler(&mut self) {
        let config = Config {
            strategy: self.policy.strategy,
            cores: self.sandboxes.cpus().count(),
            history_size: self.policy.history_size,
            fair_choice_window: self.policy.fair_choice_window,
            memory_pool: self.memory_pool(),
            max_calls: self.policy.max_calls,
            max_bytes: self.max_queued_bytes(),
            max_wait: self.policy.max_wait,
            tenant_memory: self.policy.namespace_memory.unwrap_or(u64::MAX),
            tenant_queue_percent: self.policy.namespace_queue_percent.unwrap_or(100),
            tenant_cores_percent: self.policy.namespace_cores_percent.unwrap_or(100),
            ..Config::default()
        };
        self.scheduler.set_config(self.now, config);
        self.effects.reports_changed = true;
    }

    pub(super) fn note_egress(&mut self, outcome: Result<(), String>) {
        self.effects.reports_changed |= self.isolation.note_egress(outcome);
    }

    /// Follows a change of the policy, or of what of it is in force.
    pub(super) fn review_refusals(&mut self) {
        let refusal = |it: &_| self.isolation.refusal(&self.policy, it);
        (self.functions).review_refusals(self.now, &mut self.scheduler, refusal);
        self.effects.reports_changed = true;
        self.check_ready();
    }

    pub(super) fn deploy(&mut self, key: Arc<str>, rollout: Rollout) {
        let refusal = |it: &_| self.isolation.refusal(&self.policy, it);
        (self.functions).deploy(self.now, &mut self.scheduler, key, rollout, refusal);
    }

    pub(super) fn remove(&mut self, key: &str) {
        self.functions.remove(self.now, &mut self.scheduler, key);
        self.check_ready();
    }

    pub(super) fn set_warm_state(&mut self, state: WarmState) {
        self.warm_state = state;
    }

    pub(super) fn mark_configured(&mut self) {
        if self.readiness.phase() == Phase::Unconfigured {
            let warm_state = mem::take(&mut self.warm_state);
            (self.functions).restore(self.now, &mut self.scheduler, warm_state);
        }
        let min_warm_by = self.now.saturating_add(self.resources.max_warm_up());
        self.readiness.mark_configured(min_warm_by);
        self.check_ready();
    }

    fn check_ready(&mut self) {
        if self.readiness.phase() == Phase::Warming && self.unready().is_none() {
            self.readiness.advance(Phase::Ready);
        }
    }

    // Reports.

    pub(super) fn unready(&self) -> Option<Unready> {
        self.readiness.unready(|min_warm_by| {
            if let Some(problem) = self.isolation.runc_problem() {
                return Some(Unready::Because(problem.to_owned()));
            }
            let warming = (self.functions).warming(self.now, &self.scheduler, min_warm_by);
            warming.map(|key| Unready::Warming(key.to_string()))
        })
    }

    pub(super) fn tally(&self) -> Tally {
        self.tally
    }

    pub(super) fn report(&self) -> NodeReport {
        let cores = self.sandboxes.cpus().cores();
        NodeReport {
            strategy: self.policy.strategy.to_string(),
            cpus: cores.cpus.clone(),
            exclusive: cores.exclusive,
            runtime_problem: self.isolation.runtime_problem().map(String::from),
            egress_problem: self.isolation.egress_problem().map(String::from),
            memory_pool: self.memory_pool(),
        }
    }
}

/// A sandbox that is broken, forbidden or of a deleted function gets no time after its replies.
fn may_work<S: Sandbox, I>(it: &Instance<S>, policy: &NodePolicy, all: &Functions<I>) -> bool {
    it.is_fit() && !it.is_outdated(policy) && all.contains(it.key())
}

fn field_of(limit: ChainLimit) -> &'static str {
    match limit {
        ChainLimit::MemoryPool => "the node's memoryPool",
        ChainLimit::TenantMemory => "the policy's limits.namespaceMemory",
        ChainLimit::MaxSandboxes => "the function's maxSandboxes",
    }
}
