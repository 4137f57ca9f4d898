//! The state machine. Each event updates the node and tells the policy, and then `settle` takes
//! every decision that has become possible.

mod delayed_stops;
mod explainer;
mod predictor;
mod settle;
mod shedding;
mod warm_ups;

use std::time::Duration;

use corelane_model::Strategy;

use self::explainer::Explainer;
pub(crate) use self::predictor::Predictor;
use crate::forecast::Forecast;
use crate::node::Node;
use crate::node::concurrency::Left;
use crate::node::pool::State;
use crate::node::queue::Stage;
use crate::node::revisions::Image;
use crate::node::tenants::Account;
use crate::node::warming::Attempt;
use crate::policy::adaptive::Adaptive;
use crate::policy::ordered::Ordered;
use crate::policy::priority::{eect, fair_choice, fifo, rect, sept, shared};
use crate::policy::{Ended, Policy};
use crate::{
    Action, CallKey, Config, Estimates, Nanos, Overview, Prospect, Refusal, Request, RevisionId,
    RevisionSpec, SandboxId, StopCause, Usage, nanos,
};

/// One node's queue, cores and sandboxes.
#[derive(Debug)]
pub struct Scheduler {
    node: Node,
    policy: Box<dyn Policy>,
}

fn policy_for(strategy: Strategy) -> Box<dyn Policy> {
    match strategy {
        Strategy::Fifo => Box::new(Ordered::by(fifo::Fifo)),
        Strategy::Sept => Box::new(Ordered::by(sept::Sept)),
        Strategy::Eect => Box::new(Ordered::by(eect::Eect)),
        Strategy::Rect => Box::new(Ordered::by(rect::Rect)),
        Strategy::Fc => Box::new(Ordered::by(fair_choice::FairChoice)),
        Strategy::Shared => Box::new(Ordered::by(shared::Shared)),
        Strategy::Adaptive => Box::<Adaptive>::default(),
    }
}

impl Default for Scheduler {
    fn default() -> Self {
        Self::new(Config::default())
    }
}

/// The node as a whole.
impl Scheduler {
    pub fn new(config: Config) -> Self {
        let node = Node::default();
        let policy = policy_for(node.config.strategy);
        let mut scheduler = Self { node, policy };
        scheduler.set_config(Duration::ZERO, config);
        scheduler
    }

    pub fn config(&self) -> &Config {
        &self.node.config
    }

    /// Running calls finish where they are, and lower queue limits bind only new arrivals.
    /// Back-offs end, as a new policy may be what a revision lacked.
    pub fn set_config(&mut self, now: Duration, config: Config) {
        let node = &mut self.node;
        node.advance(now);
        let old = std::mem::replace(&mut node.config, config);
        while let Some(sandbox) = node.pool.first_thawed() {
            node.freeze(sandbox);
        }
        if config.strategy != old.strategy {
            let mut old = std::mem::replace(&mut self.policy, policy_for(config.strategy));
            node.transfer_calls(&mut *old, &mut *self.policy);
            old.stop(node);
        }
        node.cores.configure(config.cores, config.strategy.pins());
        self.policy.configure(node);
        node.apply_config(&mut *self.policy);
        self.settle();
    }

    pub fn handle_timeout(&mut self, now: Duration) {
        let (node, policy) = self.at(now);
        node.handle_timeout(policy);
        policy.on_timeout(node);
        self.settle();
    }

    /// Drain this after each event.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.node.pop_action()
    }

    /// When to call `handle_timeout`. Any event may change it, and an early call does no harm.
    /// It may lie in the past.
    pub fn poll_timeout(&self) -> Option<Duration> {
        let due = self
            .node
            .next_timeout()
            .min(self.policy.next_timeout(&self.node));
        (due < Nanos::MAX).then(|| Duration::from_nanos(due))
    }

    /// Begins an event.
    fn at(&mut self, now: Duration) -> (&mut Node, &mut dyn Policy) {
        self.node.advance(now);
        (&mut self.node, &mut *self.policy)
    }

    /// Begins an event about a revision, unless that has been removed.
    fn at_revision(
        &mut self,
        now: Duration,
        revision: RevisionId,
    ) -> Option<(&mut Node, &mut dyn Policy)> {
        Some(self.at(now)).filter(|(node, _)| node.revisions.is_active(revision))
    }

    /// Ends an event.
    fn settle(&mut self) {
        settle::settle(&mut self.node, &mut *self.policy);
    }
}

/// Calls.
impl Scheduler {
    /// The call gets one `Run`, `Join` or `Refuse`, unless it is cancelled first.
    /// If it has `waited` elsewhere, it is ranked by when it first arrived, but `max_wait` counts
    /// from now.
    pub fn handle_arrival(
        &mut self,
        now: Duration,
        waited: Duration,
        revision: RevisionId,
        request: Request,
    ) -> CallKey {
        self.arrive(now, nanos(waited), None, revision, request)
    }

    /// Stands for `handle_arrival` if the running call `parent` waits for this one.
    pub fn handle_child_arrival(
        &mut self,
        now: Duration,
        parent: CallKey,
        revision: RevisionId,
        request: Request,
    ) -> CallKey {
        let parent = self.node.queue.sandbox_of(parent).map(|_| parent);
        self.arrive(now, 0, parent, revision, request)
    }

    /// Tells when the caller of a waiting call will leave. The driver still cancels the call.
    pub fn set_deadline(&mut self, call: CallKey, deadline: Duration) {
        if self.is_waiting(call) {
            self.node.queue.set_deadline(call, nanos(deadline));
        }
    }

    /// Ignored once the call runs. A sandbox that is starting for it is kept.
    pub fn handle_cancel(&mut self, now: Duration, call: CallKey) {
        let (node, policy) = self.at(now);
        if node.queue.is_waiting(call) {
            node.remove_call(policy, call);
            self.settle();
        }
    }

    /// A caller has left. A waiting call is cancelled, and a running one goes on to its end.
    pub fn handle_abandoned(&mut self, now: Duration, id: CallKey) {
        let (node, policy) = self.at(now);
        if let Some(call) = node.queue.get(id).filter(|it| it.deadline.is_none()) {
            (node.revisions[call.revision].caller_timeout)
                .note_departure(node.now - call.arrival.at);
        }
        let Some(sandbox) = node.queue.sandbox_of(id) else {
            return self.handle_cancel(now, id);
        };
        node.queue.abandon(id);
        if policy.on_abandoned(node, sandbox) {
            self.settle();
        }
    }

    /// Lets no more calls join a running call's sandbox, and says whether it is alone there.
    pub fn make_exclusive(&mut self, now: Duration, call: CallKey) -> bool {
        let (node, _) = self.at(now);
        let Some(sandbox) = node.queue.sandbox_of(call) else {
            return false;
        };
        if node.concurrent.close(&node.pool, sandbox) {
            self.settle();
        }
        self.node.concurrent.calls_in(&self.node.pool, sandbox) == 1
    }

    /// A call that failed counts in the history too, since it held the core. Its sandbox is
    /// stopped unless it is `reusable`, once any other calls in it have ended. `usage` is the
    /// sandbox's during the whole call, if that was measured.
    pub fn handle_finish(
        &mut self,
        now: Duration,
        id: CallKey,
        reusable: bool,
        usage: Option<Usage>,
    ) {
        let (node, policy) = self.at(now);
        let Some(sandbox) = node.queue.sandbox_of(id) else {
            return;
        };
        let time = policy.learn(node, id, sandbox, usage);
        let call = &node.queue[id];
        let record = &mut node.revisions[call.revision];
        record.history.record_finish(time, node.config.history_size);
        if !call.is_abandoned {
            record
                .caller_timeout
                .note_answer(node.now - call.arrival.at);
        }
        node.callers.note_finish(call.revision);
        node.queue.occupancy.touch(call.revision);
        self.end_call(id, sandbox, reusable);
    }

    /// Stands for `handle_finish` if the call never reached its function, so that nothing is
    /// learned from it.
    pub fn handle_unrun(&mut self, now: Duration, call: CallKey, reusable: bool) {
        self.node.advance(now);
        if let Some(sandbox) = self.node.queue.sandbox_of(call) {
            self.end_call(call, sandbox, reusable);
        }
    }

    fn end_call(&mut self, call: CallKey, sandbox: SandboxId, reusable: bool) {
        let (node, policy) = (&mut self.node, &mut *self.policy);
        let parent = node.queue[call].parent();
        node.remove_call(policy, call);
        let left = node.concurrent.leave(&node.pool, call, sandbox, reusable);
        let was_last = left != Left::Busy;
        let is_paused = policy.on_call_end(
            node,
            Ended {
                call,
                parent,
                sandbox,
                was_last,
            },
        );
        match left {
            Left::Busy => {}
            Left::Reusable if node.revisions.is_active(node.pool[sandbox].revision) => {
                settle::free_sandbox(node, policy, sandbox, is_paused);
            }
            Left::Reusable | Left::Unfit => node.stop(policy, sandbox),
        }
        self.settle();
    }

    pub(crate) fn is_waiting(&self, call: CallKey) -> bool {
        self.node.queue.is_waiting(call)
    }

    fn arrive(
        &mut self,
        now: Duration,
        waited: Nanos,
        parent: Option<CallKey>,
        revision: RevisionId,
        request: Request,
    ) -> CallKey {
        let (node, policy) = self.at(now);
        if !node.revisions.is_active(revision) {
            return node.turn_away(Refusal::Removed);
        }
        if let Some(refusal) = node.refusal_for(revision) {
            return node.turn_away(refusal);
        }
        if let Some(parent) = parent {
            if let Some(limit) = node.deadlocks().limit_on_lone_chain(parent, revision) {
                return node.turn_away(Refusal::ChainTooLarge(limit));
            }
            for (caller, needs) in node.headroom().needs_above(parent, revision) {
                node.callers.note_chain(node.now, caller, needs);
            }
        }
        node.callers.note_arrival(revision);
        let mut arrival = node.revisions.record_arrival(node.now, revision);
        arrival.at = arrival.at.saturating_sub(waited);
        if parent.is_none()
            && let Some(sandbox) = settle::shortcut(node, policy, revision)
        {
            let call = node.add_call(policy, revision, Stage::Running(sandbox), &request, arrival);
            policy.run_at_once(node, call, sandbox);
            return call;
        }
        let call = node.add_call(policy, revision, Stage::Ranked, &request, arrival);
        if let Some(parent) = parent {
            node.queue.add_child(parent, call);
        }
        if node.pool.of(revision).live == 0 {
            // The image can download while the call waits for a core.
            node.prepare(revision);
        }
        settle::settle(node, policy);
        // The limits come last, so that a call that need not wait is never refused.
        shedding::make_room_for(node, policy, call);
        call
    }
}

/// Sandboxes.
impl Scheduler {
    pub fn handle_ready(&mut self, now: Duration, sandbox: SandboxId) {
        let Some((revision, State::Starting)) = self.look_up(now, sandbox) else {
            return;
        };
        let (node, policy) = self.at(now);
        if node.revisions.is_active(revision) {
            node.learn_cold_start(sandbox);
            settle::free_sandbox(node, policy, sandbox, false);
            node.warming.end_start(sandbox);
            node.failures.note_success(revision);
            node.review(policy, revision);
        } else {
            node.stop(policy, sandbox);
        }
        node.end_stall(policy, sandbox);
        self.settle();
    }

    /// The sandbox failed to start, or died while idle. If it is running a call, report the
    /// call's finish instead.
    pub fn handle_lost(&mut self, now: Duration, sandbox: SandboxId) {
        let found = self.look_up(now, sandbox);
        let (node, policy) = self.at(now);
        match found {
            Some((revision, State::Starting)) => {
                let refusal = Refusal::StartFailed(sandbox);
                // Without its core the start stops counting, which shows whether a call relied on it.
                node.drop_grant(policy, sandbox);
                if let Some(call) = node.stranded(revision) {
                    node.refuse(policy, call, refusal);
                }
                // Or each call of a broken revision would hold a core for a whole start in turn.
                if node.pool.of(revision).ready() == 0 {
                    node.refuse_all(policy, revision, &[Stage::Parked, Stage::Ranked], refusal);
                }
                node.warming.end_prewarm(node.now, &node.pool, revision);
                node.failures.note_failed_start(node.now, revision, sandbox);
            }
            Some((revision, State::Thawed | State::Frozen)) => {
                node.failures.delay_warm_ups(node.now, revision)
            }
            _ => return,
        }
        node.stop(policy, sandbox);
        node.end_stall(policy, sandbox);
        self.settle();
    }

    /// The container runtime is stuck on a sandbox that is starting or stopping. Until that is
    /// ready, lost or gone, no start holds a core and no call evicts a sandbox.
    pub fn handle_stalled(&mut self, now: Duration, sandbox: SandboxId) {
        let Some((_, state @ (State::Starting | State::Stopping))) = self.look_up(now, sandbox)
        else {
            return;
        };
        let (node, policy) = self.at(now);
        node.failures.note_stall(sandbox);
        let starts = (node.pool.planned()).chain((state == State::Starting).then_some(sandbox));
        for start in starts.collect::<Vec<_>>() {
            let revision = node.pool[start].revision;
            node.drop_grant(policy, start);
            node.requeue_stranded(policy, revision);
            node.queue.touch(revision);
        }
        self.settle();
    }

    pub fn handle_gone(&mut self, now: Duration, sandbox: SandboxId) {
        if let Some((_, State::Stopping)) = self.look_up(now, sandbox) {
            self.node.remove_sandbox(&mut *self.policy, sandbox);
            self.settle();
        }
    }

    /// `usage` counts from when the sandbox turned busy.
    pub fn handle_cpu(&mut self, now: Duration, sandbox: SandboxId, usage: Usage) {
        let (node, policy) = self.at(now);
        if policy.on_usage(node, sandbox, usage) {
            self.settle();
        }
    }

    /// While a sandbox may be at work, it is spared by `idle_timeout` and evicted after others.
    pub fn set_working(&mut self, sandbox: SandboxId, is_working: bool) {
        let live = self
            .node
            .pool
            .get(sandbox)
            .filter(|it| it.state != State::Stopping);
        if let Some(revision) = live.map(|it| it.revision) {
            self.node.pool.set_working(sandbox, is_working);
            if !is_working {
                self.node.watch_idle(revision);
            }
        }
    }

    /// Counts CPU time that the sandbox has used outside any call against its tenant.
    pub fn charge(&mut self, sandbox: SandboxId, cpu: Duration) {
        if let Some(tenant) = self.node.pool.get(sandbox).map(|it| it.tenant) {
            let is_overdue = false;
            (self.node.tenants).charge(Account { tenant, is_overdue }, nanos(cpu));
        }
    }

    /// Begins an event about a sandbox.
    fn look_up(&mut self, now: Duration, sandbox: SandboxId) -> Option<(RevisionId, State)> {
        self.node.advance(now);
        self.node
            .pool
            .get(sandbox)
            .map(|it| (it.revision, it.state))
    }
}

/// Revisions.
impl Scheduler {
    pub fn add_revision(&mut self, now: Duration, spec: RevisionSpec) -> RevisionId {
        let (node, policy) = self.at(now);
        let revision = node.add_revision(policy, spec);
        self.settle();
        revision
    }

    /// Moves the history and the waiting calls of `old` to `new`, then removes `old`.
    pub fn replace_revision(&mut self, now: Duration, old: RevisionId, new: RevisionId) {
        if let Some((node, policy)) = self.at_revision(now, old).filter(|_| old != new) {
            if node.revisions.is_active(new) {
                node.inherit(policy, old, new);
            }
            self.remove_revision(now, old);
        }
    }

    /// Waiting calls are refused, and running ones finish. A sandbox that is starting holds its
    /// core until the driver answers for it, so the driver should give up on those.
    pub fn remove_revision(&mut self, now: Duration, revision: RevisionId) {
        if let Some((node, policy)) = self.at_revision(now, revision) {
            node.remove_revision(policy, revision);
            self.settle();
        }
    }

    pub fn handle_prepared(&mut self, now: Duration, revision: RevisionId, ok: bool) {
        let Some((node, policy)) = self.at_revision(now, revision) else {
            return;
        };
        let image = &mut node.revisions[revision].image;
        if *image != Image::Preparing {
            return;
        }
        *image = if ok { Image::Present } else { Image::Unknown };
        if !ok {
            node.warming.end_prewarm(node.now, &node.pool, revision);
            node.failures.note_failure(node.now, revision);
            let refusal = Refusal::PrepareFailed(revision);
            node.refuse_all(policy, revision, &[Stage::Parked], refusal);
            if node.pool.of(revision).live == 0 {
                node.refuse_all(policy, revision, &[Stage::Ranked], refusal);
            }
        }
        node.review(policy, revision);
        self.settle();
    }

    pub fn set_pausable(&mut self, now: Duration, revision: RevisionId, pausable: bool) {
        let (node, policy) = self.at(now);
        if node
            .revisions
            .get(revision)
            .is_some_and(|it| it.pausable != pausable)
        {
            node.revisions[revision].pausable = pausable;
            policy.on_pausable_changed(node);
            self.settle();
        }
    }

    /// Busy sandboxes beyond a lower `max_sandboxes` stop as their calls end.
    pub fn set_limits(
        &mut self,
        now: Duration,
        revision: RevisionId,
        max_sandboxes: Option<usize>,
        idle_timeout: Option<Duration>,
    ) {
        if let Some((node, policy)) = self.at_revision(now, revision) {
            node.pool.respecify(revision, |it| {
                (it.max_sandboxes, it.idle_timeout) = (max_sandboxes, idle_timeout);
            });
            node.apply_limits(policy, revision);
            self.settle();
        }
    }

    pub fn set_min_warm(&mut self, now: Duration, revision: RevisionId, min_warm: usize) {
        if let Some((node, policy)) = self.at_revision(now, revision) {
            node.pool.respecify(revision, |it| it.min_warm = min_warm);
            node.warming.recall(node.revisions[revision].tenant);
            node.review(policy, revision);
            self.settle();
        }
    }

    /// Brings the revision up to `sandboxes` once, as far as its tenant's share of the pool allows.
    /// If idle sandboxes do not free enough memory, busy ones are stopped as their calls end. A
    /// failure ends it. Meanwhile no call evicts the revision's sandboxes.
    pub fn prewarm(&mut self, now: Duration, revision: RevisionId, sandboxes: usize) {
        if let Some((node, policy)) = self.at_revision(now, revision) {
            node.warming.verifications.end(node.now, revision);
            warm_ups::begin_prewarm(node, policy, revision, sandboxes);
            self.settle();
        }
    }

    /// A `prewarm` that only shows whether the revision can start, and so can wait. A real
    /// `prewarm` replaces it.
    pub fn verify(&mut self, now: Duration, revision: RevisionId, sandboxes: usize) {
        if let Some((node, _)) = self.at_revision(now, revision)
            && !node.warming.is_requested(revision)
        {
            let attempt = match node.failures.has_failed(revision) {
                false => Attempt::First,
                true => Attempt::Retry,
            };
            let tenant = node.revisions[revision].tenant;
            node.warming
                .verifications
                .push(revision, tenant, attempt, sandboxes);
            self.settle();
        }
    }

    /// What this scheduler has learned by itself stays.
    pub fn import_estimates(&mut self, now: Duration, revision: RevisionId, estimates: Estimates) {
        let Some((node, _)) = self.at_revision(now, revision) else {
            return;
        };
        let record = &mut node.revisions[revision];
        if record.history.expected().is_none() {
            for duration in estimates.recent {
                record
                    .history
                    .record_finish(duration, node.config.history_size);
            }
        }
        for class in estimates.classes {
            record.profile.import(class);
        }
        if let (None, Some(time)) = (node.pool.of(revision).cold_start, estimates.cold_start) {
            node.pool.record_cold_start(revision, time);
        }
        node.queue.touch(revision);
        node.queue.occupancy.touch(revision);
        self.settle();
    }

    /// Starts one more sandbox in free memory, unless one is idle or on its way.
    pub(crate) fn warm_for_peers(&mut self, revision: RevisionId) {
        let (node, own) = (&self.node, self.node.pool.of(revision));
        if own.idle() + own.starting() == 0
            && node.budget().fits_freely(revision)
            && !node.failures.is_in_doubt(revision)
            && !self.is_warming(revision)
        {
            self.prewarm(Duration::from_nanos(node.now), revision, own.live + 1);
        }
    }
}

/// Questions, which change no decision.
impl Scheduler {
    /// `None` if nothing is known.
    pub fn export_estimates(&self, revision: RevisionId) -> Option<Estimates> {
        let record = self.node.revisions.get(revision)?;
        let estimates = Estimates {
            recent: record.history.recent().collect(),
            cold_start: self.node.pool.of(revision).cold_start,
            classes: record.profile.export(),
        };
        (estimates != Estimates::default()).then_some(estimates)
    }

    /// How many of the revision's sandboxes are idle or busy.
    pub fn ready_sandboxes(&self, revision: RevisionId) -> usize {
        (self.node.revisions.get(revision)).map_or(0, |_| self.node.pool.of(revision).ready())
    }

    /// Whether a prewarm, a verification or `min_warm` is unmet, can be met, and has not just failed.
    pub fn is_warming(&self, revision: RevisionId) -> bool {
        warm_ups::is_warming(&self.node, revision)
    }

    /// Whether `verify` was the last to ask for a sandbox, and has had no outcome yet.
    pub fn is_verifying(&self, revision: RevisionId) -> bool {
        self.node.warming.verifications.contains(revision)
    }

    /// Ask straight after the call's arrival, even if that refused it.
    pub fn prospect(&self, call: CallKey, revision: RevisionId, request: &Request) -> Prospect {
        Explainer::new(&self.node, &*self.policy).prospect(call, revision, request)
    }

    /// `None` once the revision has been removed.
    pub fn overview(&self, now: Duration, revision: RevisionId) -> Option<Overview> {
        Explainer::new(&self.node, &*self.policy).overview(now, revision)
    }

    /// Ask at the sandbox's `Stop`.
    pub fn stop_cause(&self, sandbox: SandboxId) -> Option<StopCause> {
        self.node.stop_cause(sandbox)
    }

    /// A driver may put off a `Stop`. Of the sandboxes for which it has, oldest first, these hold
    /// what a call is waiting for: memory, or room within `max_sandboxes`.
    pub fn blocking_stops(&self, delayed: &[SandboxId]) -> Vec<SandboxId> {
        delayed_stops::blocking(&self.node, &*self.policy, delayed)
    }

    /// Whether a start may spread to this core until the next event.
    pub fn is_core_idle(&self, index: usize) -> bool {
        self.policy.is_core_idle(&self.node, index)
    }

    /// The memory limits of all sandboxes that exist, added up.
    pub fn memory_used(&self) -> u64 {
        self.node.pool.memory().used.try_into().unwrap_or(u64::MAX)
    }

    /// The cores that a call or a start holds.
    pub fn busy_cores(&self) -> usize {
        self.predictor().busy_cores()
    }

    /// The core time that is expected to be needed by the calls that are queued, or have begun and
    /// have no core to themselves. Calls that wait for an image are left out.
    pub fn queued_work(&mut self) -> Duration {
        predictor::price_queue(&mut self.node, &*self.policy);
        Duration::from_nanos(self.predictor().queued_work())
    }

    /// The bytes that the pool lacks for the sandboxes that queued calls have the cores to use.
    pub fn unmet_memory(&mut self) -> u64 {
        self.predictor().unmet_memory()
    }

    pub(crate) fn predictor(&self) -> Predictor<'_> {
        Predictor::new(&self.node, &*self.policy)
    }

    pub(crate) fn forecast(&mut self, now: Nanos) -> Forecast {
        let (node, policy) = self.at(Duration::from_nanos(now));
        predictor::price_queue(node, policy);
        self.predictor().forecast()
    }
}
