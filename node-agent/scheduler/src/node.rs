//! What every policy works on: one queue, one pool, one ledger of cores, and the limits on them.
//!
//! Each part keeps its own state. [`Node`] has the steps that must change several parts together,
//! and gathers the actions that follow. It never chooses which call gets a core.

pub(crate) mod budget;
pub(crate) mod chains;
pub(crate) mod concurrency;
pub(crate) mod cores;
mod failures;
mod idle;
pub(crate) mod pool;
pub(crate) mod queue;
pub(crate) mod revisions;
pub(crate) mod tenants;
pub(crate) mod warming;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use slotmap::SecondaryMap;

use self::budget::{Budget, MemoryWaiters};
use self::chains::callers::Callers;
use self::chains::deadlock::Deadlocks;
use self::chains::headroom::Headroom;
use self::concurrency::{Concurrent, Member};
use self::cores::{Cores, Grant};
use self::failures::Failures;
use self::idle::IdleChecks;
use self::pool::{Pool, State};
use self::queue::{Queue, Stage};
use self::revisions::{Image, Revisions};
use self::tenants::{Scope, Tenants};
use self::warming::Warming;
use crate::estimates::history::Arrival;
use crate::{
    Action, CallKey, Config, MILLISECOND, Nanos, Placement, Refusal, Request, RevisionId,
    RevisionSpec, SECOND, SandboxId, StopCause, TenantId, nanos,
};

/// Stands in until the node has seen a start.
const USUAL_COLD_START: Nanos = 500 * MILLISECOND;
/// One slow revision says little about the next, so no more than this stands in.
const LONGEST_STAND_IN: Nanos = SECOND;
/// A concurrent sandbox may hold a thousand parents, so only payloads this small pass a full queue.
const SMALL_PAYLOAD: u64 = 64 << 10;

/// What a policy must hear of the node's steps, to keep its own state true.
pub(crate) trait Listener {
    fn on_revision_added(&mut self, _revision: RevisionId, _tenant: TenantId) {}

    /// It has no calls and no sandboxes left, and its record is about to go.
    fn on_revision_removed(&mut self, _node: &Node, _revision: RevisionId) {}

    /// The call has just become ranked or parked.
    fn on_enqueue(&mut self, node: &mut Node, call: CallKey);

    /// The call is about to stop being what `on_enqueue` found it.
    fn on_dequeue(&mut self, node: &mut Node, call: CallKey);

    /// The tenant may have gained memory or a core.
    fn on_tenant_room(&mut self, _tenant: TenantId) {}

    /// The sandbox stops, or starts on with no core, so its grant must be given back.
    fn on_grant_lost(&mut self, node: &mut Node, sandbox: SandboxId, grant: Grant);
}

#[derive(Debug, Default)]
pub(crate) struct Node {
    pub(crate) config: Config,
    pub(crate) now: Nanos,
    pub(crate) revisions: Revisions,
    pub(crate) tenants: Tenants,
    pub(crate) queue: Queue,
    pub(crate) pool: Pool,
    pub(crate) cores: Cores,
    pub(crate) concurrent: Concurrent,
    pub(crate) callers: Callers,
    pub(crate) failures: Failures,
    pub(crate) warming: Warming,
    /// Whether a child waited for room in the pool when children were last served.
    pub(crate) child_lacks_memory: bool,
    /// The revisions whose queued calls a policy has passed over, as a core is of no use to them.
    pub(crate) blocked: BTreeSet<RevisionId>,
    memory_waiters: MemoryWaiters,
    /// The tenants that may have committed more than `tenant_memory`.
    overdrawn: BTreeSet<TenantId>,
    idle_checks: IdleChecks,
    /// How long the latest start took, which stands in for revisions that have had none.
    latest_cold_start: Option<Nanos>,
    stop_causes: SecondaryMap<SandboxId, StopCause>,
    actions: VecDeque<Action>,
}

/// Questions that span several parts.
impl Node {
    pub(crate) fn budget(&self) -> Budget<'_> {
        Budget {
            now: self.now,
            config: &self.config,
            pool: &self.pool,
            queue: &self.queue,
            revisions: &self.revisions,
            waiters: &self.memory_waiters,
            tenants: self.tenants.count(),
        }
    }

    pub(crate) fn headroom(&self) -> Headroom<'_> {
        Headroom {
            now: self.now,
            config: &self.config,
            pool: &self.pool,
            queue: &self.queue,
            callers: &self.callers,
            concurrent: &self.concurrent,
        }
    }

    pub(crate) fn deadlocks(&self) -> Deadlocks<'_> {
        Deadlocks(self.headroom())
    }

    /// How many calls one of the revision's sandboxes may serve at once.
    pub(crate) fn concurrency(&self, revision: RevisionId) -> usize {
        self.config.concurrency(&self.pool.of(revision).spec)
    }

    /// How long a start of the revision is expected to take.
    pub(crate) fn cold_start(&self, revision: RevisionId) -> Nanos {
        let own = self.pool.of(revision).cold_start;
        own.or(self.latest_cold_start).unwrap_or(USUAL_COLD_START)
    }

    /// Why a call to the revision would be refused, however empty the node.
    pub(crate) fn refusal_for(&self, revision: RevisionId) -> Option<Refusal> {
        if self.budget().is_too_large(revision) {
            return Some(Refusal::TooLarge);
        }
        let failed = self.failures.backing_off(self.now, revision)?;
        (self.pool.of(revision).live == 0).then_some(Refusal::StartFailed(failed))
    }

    /// Whether its calls must make do with the sandboxes that it has or is starting.
    pub(crate) fn may_not_start(&self, revision: RevisionId) -> bool {
        self.failures.is_in_doubt(revision)
            && (self.pool.of(revision).starting() > 0
                || self.failures.backing_off(self.now, revision).is_some()
                || (self.failures.is_stalled() && !self.budget().fits_freely(revision)))
    }

    /// Whether a sandbox is starting on a core, and no call waits for it.
    pub(crate) fn has_spare_start(&self, revision: RevisionId) -> bool {
        self.pool.of(revision).cold_starts.len() > self.queue.count(revision, Stage::Cold)
    }

    /// Whether the starts under way will take all of the revision's waiting calls.
    pub(crate) fn starts_suffice(&self, revision: RevisionId) -> bool {
        let (each, starts) = (
            self.concurrency(revision),
            self.pool.of(revision).cold_starts.len(),
        );
        let count = |stage| self.queue.count(revision, stage);
        each > 1 && starts > 0 && starts * each >= count(Stage::Cold) + count(Stage::Ranked)
    }

    /// Whether it has no sandbox to spare, and may not or need not start one.
    pub(crate) fn awaits_own_sandbox(&self, revision: RevisionId) -> bool {
        let own = self.pool.of(revision);
        (self.pool.is_at_max(revision) || self.starts_suffice(revision))
            && own.idle() + own.warm_ups.len() == 0
            && !self.has_spare_start(revision)
    }

    /// Whether a call that finds no idle sandbox has no use for a core, and is to be diverted.
    pub(crate) fn needs_no_core(&self, revision: RevisionId) -> bool {
        self.has_spare_start(revision)
            || self.refusal_for(revision).is_some()
            || self.may_not_start(revision)
    }

    /// The blocked revisions that still have calls waiting.
    pub(crate) fn blocked_with_calls(&self) -> impl Iterator<Item = RevisionId> {
        let has_calls = |it| self.queue.count(it, Stage::Ranked) > 0;
        (self.blocked.iter().copied())
            .filter(move |&it| self.revisions.is_active(it) && has_calls(it))
    }

    /// Whether a full queue must keep the call, as a parent waits for it. Those are no more than
    /// the calls that run.
    pub(crate) fn must_keep(&self, call: CallKey) -> bool {
        let parent = self.queue[call].parent();
        let Some((parent, sandbox)) = parent.and_then(|it| Some((it, self.queue.sandbox_of(it)?)))
        else {
            return false;
        };
        match self.concurrent.calls_in(&self.pool, sandbox) {
            1 => self.queue.is_first_child(call),
            // The driver may not know which of them made it, and name the same one each time.
            calls => {
                self.queue[call].bytes <= SMALL_PAYLOAD
                    && (self.queue[parent].children <= calls || self.queue.is_first_child(call))
            }
        }
    }

    pub(crate) fn stop_cause(&self, sandbox: SandboxId) -> Option<StopCause> {
        self.stop_causes.get(sandbox).copied()
    }
}

/// Time, and what the driver must do.
impl Node {
    pub(crate) fn advance(&mut self, now: Duration) {
        self.now = self.now.max(nanos(now));
    }

    pub(crate) fn emit(&mut self, action: Action) {
        self.actions.push_back(action);
    }

    pub(crate) fn pop_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub(crate) fn next_timeout(&self) -> Nanos {
        let expiry = self.next_expiry().map_or(Nanos::MAX, |(due, _)| due);
        let freeze = self.next_freeze().map_or(Nanos::MAX, |(due, _)| due);
        let start = self
            .warming
            .next_timeout()
            .min(self.failures.next_timeout());
        let check = (self.idle_checks.next_timeout()).min(self.callers.next_timeout());
        expiry.min(freeze).min(start).min(check)
    }

    pub(crate) fn handle_timeout(&mut self, policy: &mut dyn Listener) {
        while let Some((due, call)) = self.next_expiry()
            && due <= self.now
        {
            self.refuse(policy, call, Refusal::QueueTimeout);
        }
        while let Some((due, sandbox)) = self.next_freeze()
            && due <= self.now
        {
            self.freeze(sandbox);
        }
        self.release_prewarmed(policy);
        self.warming.forget_slow_starts(self.now);
        while let Some(revision) = self.failures.pop_warm_up_retry(self.now) {
            self.review_if_active(policy, revision);
        }
        self.end_backoffs(policy, self.now);
        self.callers.end_trials(self.now);
        self.stop_expired(policy);
    }

    fn next_expiry(&self) -> Option<(Nanos, CallKey)> {
        let call = self.queue.oldest()?;
        let max_wait = nanos(self.config.max_wait);
        Some((self.queue[call].since.saturating_add(max_wait), call))
    }

    fn next_freeze(&self) -> Option<(Nanos, SandboxId)> {
        let sandbox = self.pool.first_thawed()?;
        let grace = nanos(self.config.idle_grace);
        Some((self.pool[sandbox].idle_since.saturating_add(grace), sandbox))
    }

    fn release_prewarmed(&mut self, policy: &mut dyn Listener) {
        while let Some(ended) = self.warming.pop_ended() {
            let revision = ended.revision;
            let Some(tenant) = self.revisions.get(revision).map(|it| it.tenant) else {
                continue;
            };
            (self.pool).reserve(revision, self.warming.has_prewarm(revision));
            self.note_room(policy, tenant);
            self.watch_idle(revision);
            while !ended.keeps_sandboxes
                && let Some(sandbox) = self.pool.never_used(revision)
            {
                self.stop(policy, sandbox);
            }
        }
    }

    /// Ends the back-offs of calls that would last no longer than `until`.
    fn end_backoffs(&mut self, policy: &mut dyn Listener, until: Nanos) {
        while let Some(revision) = self.failures.pop_call_retry(until) {
            self.review(policy, revision);
        }
    }

    fn stop_expired(&mut self, policy: &mut dyn Listener) {
        while let Some(revision) = self.idle_checks.pop_due(self.now) {
            if !self.revisions.is_active(revision) {
                continue;
            }
            while let Some((due, sandbox)) = idle::next_to_expire(&self.pool, revision)
                && due <= self.now
            {
                self.stop_for(policy, sandbox, StopCause::IdleTimeout);
            }
            self.idle_checks.cancel(revision);
            self.watch_idle(revision);
        }
    }
}

/// Revisions.
impl Node {
    pub(crate) fn add_revision(
        &mut self,
        policy: &mut dyn Listener,
        spec: RevisionSpec,
    ) -> RevisionId {
        let tenant = self.tenants.add(spec.tenant);
        let revision = self.revisions.add(tenant, spec.pausable);
        self.queue.add_revision(revision, tenant);
        self.pool.add_revision(revision, spec, tenant);
        if spec.may_call {
            self.callers.put_on_trial(revision);
        }
        policy.on_revision_added(revision, tenant);
        self.review(policy, revision);
        revision
    }

    /// Moves what is known of `old`, and its waiting calls, to `new`.
    pub(crate) fn inherit(&mut self, policy: &mut dyn Listener, old: RevisionId, new: RevisionId) {
        self.callers.inherit(old, new);
        // A policy may have filed these by what is known of their revisions.
        let ranked = |revision| self.queue.in_stage(revision, Stage::Ranked);
        let calls: Vec<_> = ranked(old).chain(ranked(new)).collect();
        self.unfile(policy, &calls);
        self.revisions.inherit(old, new);
        self.file(policy, &calls);
        self.queue.occupancy.touch(new);
        for stage in Stage::WAITING {
            while let Some(call) = self.queue.first(old, stage) {
                self.move_call(policy, call, new, Stage::Ranked);
            }
        }
    }

    pub(crate) fn remove_revision(&mut self, policy: &mut dyn Listener, revision: RevisionId) {
        self.refuse_all(policy, revision, &Stage::WAITING, Refusal::Removed);
        self.warming.end_prewarm(self.now, &self.pool, revision);
        self.pool.respecify(revision, |it| it.min_warm = 0);
        for sandbox in self.pool.unused(revision) {
            match self.pool[sandbox].state {
                State::Planned => self.discard(policy, sandbox),
                State::Starting => {}
                _ => self.stop(policy, sandbox),
            }
        }
        self.revisions.deactivate(revision);
        self.review(policy, revision);
    }

    /// Follows a change in the revision's `max_sandboxes` or `idle_timeout`.
    pub(crate) fn apply_limits(&mut self, policy: &mut dyn Listener, revision: RevisionId) {
        while self.pool.is_over_max(revision)
            && let Some(sandbox) = self.pool.of(revision).coldest()
        {
            self.stop(policy, sandbox);
        }
        self.idle_checks.cancel(revision);
        self.review(policy, revision);
    }

    /// Follows a change in the node's limits. Back-offs end, as that may be what a revision lacked.
    pub(crate) fn apply_config(&mut self, policy: &mut dyn Listener) {
        self.revisions.configure(&self.config);
        for revision in self.revisions.ids() {
            let tenant = self.revisions[revision].tenant;
            self.overdrawn.insert(tenant);
            self.note_room(policy, tenant);
            self.queue.occupancy.touch(revision);
            self.review(policy, revision);
        }
        self.end_backoffs(policy, Nanos::MAX);
    }

    /// Says whether the image is there, and has it fetched if not.
    pub(crate) fn prepare(&mut self, revision: RevisionId) -> bool {
        let image = &mut self.revisions[revision].image;
        if *image == Image::Unknown {
            *image = Image::Preparing;
            self.actions.push_back(Action::Prepare { revision });
        }
        *image == Image::Present
    }

    /// Acts on a change in what a revision has or wants.
    pub(crate) fn review(&mut self, policy: &mut dyn Listener, revision: RevisionId) {
        if self.revisions.is_active(revision) {
            self.warming.review(self.now, &mut self.pool, revision);
            self.watch_idle(revision);
            self.unpark(policy, revision);
            self.queue.touch(revision);
        } else if self.pool.of(revision).live == 0 {
            policy.on_revision_removed(self, revision);
            self.failures.forget(revision);
            self.callers.forget(revision);
            self.warming.forget(&self.pool, revision);
            self.tenants.release(self.revisions[revision].tenant);
            self.queue.remove_revision(revision);
            self.pool.remove_revision(revision);
            self.revisions.remove(revision);
        }
    }

    pub(crate) fn watch_idle(&mut self, revision: RevisionId) {
        self.idle_checks.watch(&self.pool, revision);
    }

    fn review_if_active(&mut self, policy: &mut dyn Listener, revision: RevisionId) {
        if self.revisions.is_active(revision) {
            self.review(policy, revision);
        }
    }
}

/// Calls.
impl Node {
    pub(crate) fn add_call(
        &mut self,
        policy: &mut dyn Listener,
        revision: RevisionId,
        stage: Stage,
        request: &Request,
        arrival: Arrival,
    ) -> CallKey {
        let call = (self.queue).insert(self.now, revision, stage, request, arrival);
        if stage.is_queued() {
            policy.on_enqueue(self, call);
        }
        call
    }

    pub(crate) fn remove_call(&mut self, policy: &mut dyn Listener, call: CallKey) {
        if self.queue[call].stage.is_queued() {
            policy.on_dequeue(self, call);
        }
        self.queue.remove(call);
    }

    pub(crate) fn set_stage(&mut self, policy: &mut dyn Listener, call: CallKey, stage: Stage) {
        self.move_call(policy, call, self.queue[call].revision, stage);
    }

    /// Takes every queued call from one policy to another, in order of arrival.
    pub(crate) fn transfer_calls(&mut self, old: &mut dyn Listener, new: &mut dyn Listener) {
        for revision in self.revisions.ids() {
            new.on_revision_added(revision, self.revisions[revision].tenant);
        }
        let calls = self.queue.queued();
        self.unfile(old, &calls);
        self.file(new, &calls);
    }

    /// Refuses a call before it is queued.
    pub(crate) fn turn_away(&mut self, refusal: Refusal) -> CallKey {
        let call = self.queue.spend_id();
        self.emit(Action::Refuse { call, refusal });
        call
    }

    pub(crate) fn refuse(&mut self, policy: &mut dyn Listener, call: CallKey, refusal: Refusal) {
        self.remove_call(policy, call);
        self.emit(Action::Refuse { call, refusal });
    }

    pub(crate) fn refuse_all(
        &mut self,
        policy: &mut dyn Listener,
        revision: RevisionId,
        stages: &[Stage],
        refusal: Refusal,
    ) {
        for &stage in stages {
            while let Some(call) = self.queue.first(revision, stage) {
                self.refuse(policy, call, refusal);
            }
        }
    }

    /// Refuses the call, or takes it out of the way until its revision can have a sandbox.
    pub(crate) fn divert(&mut self, policy: &mut dyn Listener, call: CallKey) {
        let revision = self.queue[call].revision;
        if self.has_spare_start(revision) {
            self.set_stage(policy, call, Stage::Cold);
        } else if let Some(refusal) = self.refusal_for(revision) {
            self.refuse(policy, call, refusal);
        } else {
            self.prepare(revision);
            self.set_stage(policy, call, Stage::Parked);
        }
    }

    /// Lets parked calls compete again, unless it is the image that they wait for.
    pub(crate) fn unpark(&mut self, policy: &mut dyn Listener, revision: RevisionId) {
        while self.revisions[revision].image != Image::Preparing
            && let Some(call) = self.queue.first(revision, Stage::Parked)
        {
            self.set_stage(policy, call, Stage::Ranked);
        }
    }

    /// A cold call that has no start left to wait for.
    pub(crate) fn stranded(&self, revision: RevisionId) -> Option<CallKey> {
        let call = self.queue.first(revision, Stage::Cold)?;
        let starts = self.pool.of(revision).cold_starts.len();
        (starts < self.queue.count(revision, Stage::Cold)).then_some(call)
    }

    pub(crate) fn requeue_stranded(&mut self, policy: &mut dyn Listener, revision: RevisionId) {
        while let Some(call) = self.stranded(revision) {
            self.set_stage(policy, call, Stage::Ranked);
        }
    }

    /// Makes an idle sandbox busy with the call, and says how long that was in its last stage.
    /// `send_run` must follow, once whatever makes way for it has been told to.
    pub(crate) fn begin_call(
        &mut self,
        policy: &mut dyn Listener,
        call: CallKey,
        sandbox: SandboxId,
        grant: Grant,
    ) -> Nanos {
        let waited = self.now - self.queue[call].since;
        self.pool.shift(self.now, sandbox, State::Busy, Some(grant));
        self.set_stage(policy, call, Stage::Running(sandbox));
        waited
    }

    /// `cold_start` is how long the call has waited, if its sandbox is new.
    pub(crate) fn send_run(
        &mut self,
        call: CallKey,
        sandbox: SandboxId,
        placement: Placement,
        cold_start: Option<Nanos>,
    ) {
        let (revision, bytes) = (self.queue[call].revision, self.queue[call].bytes);
        self.warming.verifications.note_call(self.now);
        self.callers.note_run(self.now, revision);
        if self.pool.of(revision).spec.concurrency > 1 {
            let first = Member {
                call,
                bytes,
                paused_before: 0,
            };
            let ready_at = cold_start.map(|_| self.now);
            self.concurrent.open(revision, sandbox, first, ready_at);
        }
        let cold_start = cold_start.map(Duration::from_nanos);
        self.emit(Action::Run {
            call,
            sandbox,
            placement,
            cold_start,
        });
    }

    /// Sends the call to a busy sandbox, which has been paused for `paused_before` so far.
    pub(crate) fn join(
        &mut self,
        policy: &mut dyn Listener,
        call: CallKey,
        sandbox: SandboxId,
        paused_before: Nanos,
    ) {
        let waited = self.now - self.queue[call].since.max(self.pool[sandbox].started);
        self.set_stage(policy, call, Stage::Running(sandbox));
        let bytes = self.queue[call].bytes;
        let member = Member {
            call,
            bytes,
            paused_before,
        };
        let is_cold = self.concurrent.join(self.now, &self.pool, sandbox, member);
        let cold_start = is_cold.then(|| Duration::from_nanos(waited));
        self.emit(Action::Join {
            call,
            sandbox,
            cold_start,
        });
    }

    fn move_call(
        &mut self,
        policy: &mut dyn Listener,
        call: CallKey,
        to: RevisionId,
        stage: Stage,
    ) {
        if self.queue[call].stage.is_queued() {
            policy.on_dequeue(self, call);
        }
        self.queue.shift(self.now, call, to, stage);
        if stage.is_queued() {
            policy.on_enqueue(self, call);
        }
    }

    fn unfile(&mut self, policy: &mut dyn Listener, queued: &[CallKey]) {
        for &call in queued {
            policy.on_dequeue(self, call);
            self.queue.unfile(call);
        }
    }

    fn file(&mut self, policy: &mut dyn Listener, queued: &[CallKey]) {
        for &call in queued {
            self.queue.file(call);
            policy.on_enqueue(self, call);
        }
    }
}

/// Sandboxes, from their plan to their end, and their memory.
impl Node {
    /// Commits the memory for one more sandbox, which starts once that is free.
    pub(crate) fn plan(&mut self, policy: &mut dyn Listener, revision: RevisionId) -> SandboxId {
        let sandbox = self.pool.plan(revision);
        self.overdrawn.insert(self.revisions[revision].tenant);
        self.evict_excess(policy);
        sandbox
    }

    pub(crate) fn evict_excess(&mut self, policy: &mut dyn Listener) {
        if !self.overdrawn.is_empty() {
            let mut overdrawn = std::mem::take(&mut self.overdrawn);
            overdrawn.retain(|&it| self.tenants.contains(it) && !self.evict_within(policy, it, 0));
            self.overdrawn = overdrawn;
        }
        while self.pool.memory().committed > self.config.memory_pool.into()
            && let Some(victim) = self.pool.victim(Scope::Node, self.config.memory_pool)
        {
            self.stop_for(policy, victim, StopCause::PoolFull);
        }
    }

    /// Evicts the tenant's idle sandboxes until `needed` more bytes fit, and says if they do.
    pub(crate) fn evict_within(
        &mut self,
        policy: &mut dyn Listener,
        tenant: TenantId,
        needed: u64,
    ) -> bool {
        let limit = self.config.tenant_memory;
        while self.pool.tenant_memory(tenant).committed + u128::from(needed) > limit.into() {
            match self.pool.victim(Scope::Tenant(tenant), limit) {
                Some(victim) => self.stop_for(policy, victim, StopCause::TenantFull),
                None => return false,
            }
        }
        true
    }

    /// Tenants that have more leave the revision room from here on, while it has calls queued.
    pub(crate) fn wait_for_memory(&mut self, revision: RevisionId) {
        (self.memory_waiters).insert(self.revisions[revision].tenant, revision);
    }

    /// Any tenant's event may have made room for those that wait.
    pub(crate) fn recall_memory_waiters(&mut self, policy: &mut dyn Listener) {
        self.memory_waiters.retain(|&tenant, &mut revision| {
            policy.on_tenant_room(tenant);
            self.revisions.get(revision).is_some() && self.queue.count(revision, Stage::Ranked) > 0
        });
    }

    /// Starts the planned sandboxes, in order, as far as memory has really come free.
    pub(crate) fn launch_planned(&mut self, policy: &mut dyn Listener) {
        while let Some(sandbox) = self.next_planned() {
            let planned = &self.pool[sandbox];
            let (revision, grant) = (planned.revision, planned.grant);
            let used = self.pool.memory().used + u128::from(planned.memory);
            if self.budget().is_too_large(revision) {
                self.discard(policy, sandbox);
                self.requeue_stranded(policy, revision);
            } else if used <= self.config.memory_pool.into() {
                self.pool.shift(self.now, sandbox, State::Starting, grant);
                let placement = self.cores.placement(grant);
                self.emit(Action::Start {
                    sandbox,
                    revision,
                    placement,
                });
            } else {
                break;
            }
        }
    }

    /// Gives up the planned sandboxes that wait for memory which a parent may hold.
    pub(crate) fn drop_overdrawn_plans(&mut self, policy: &mut dyn Listener) {
        let planned: Vec<_> = self.deadlocks().overdrawn_plans().collect();
        for sandbox in planned {
            let revision = self.pool[sandbox].revision;
            self.warming.end_prewarm(self.now, &self.pool, revision);
            self.discard(policy, sandbox);
            self.requeue_stranded(policy, revision);
        }
    }

    pub(crate) fn learn_cold_start(&mut self, sandbox: SandboxId) {
        let time = self.now - self.pool[sandbox].started;
        (self.pool).record_cold_start(self.pool[sandbox].revision, time);
        self.latest_cold_start = Some(time.min(LONGEST_STAND_IN));
    }

    /// Lets a start go on as a warm-up.
    pub(crate) fn drop_grant(&mut self, policy: &mut dyn Listener, sandbox: SandboxId) {
        if let Some(grant) = self.pool[sandbox].grant {
            policy.on_grant_lost(self, sandbox, grant);
            self.pool.regrant(self.now, sandbox, None);
            self.note_room(policy, self.pool[sandbox].tenant);
        }
    }

    /// The runtime is not stuck on this sandbox, if it ever was.
    pub(crate) fn end_stall(&mut self, policy: &mut dyn Listener, sandbox: SandboxId) {
        if self.failures.end_stall(sandbox) {
            for revision in self.revisions.ids() {
                self.review(policy, revision);
            }
        }
    }

    /// For a sandbox whose grant has been given back.
    pub(crate) fn set_idle(&mut self, policy: &mut dyn Listener, id: SandboxId) {
        let sandbox = &self.pool[id];
        let (revision, tenant, last) = (sandbox.revision, sandbox.tenant, sandbox.grant);
        self.pool.shift(self.now, id, State::Thawed, last);
        self.queue.touch(revision);
        self.note_room(policy, tenant);
    }

    pub(crate) fn freeze(&mut self, sandbox: SandboxId) {
        self.vacate(sandbox);
        (self.pool).shift(self.now, sandbox, State::Frozen, self.pool[sandbox].grant);
        self.emit(Action::Freeze { sandbox });
        self.watch_idle(self.pool[sandbox].revision);
    }

    /// Notes that an idle sandbox is not unfrozen any more on the core where it last ran.
    pub(crate) fn vacate(&mut self, sandbox: SandboxId) {
        self.cores.vacate(sandbox, self.pool[sandbox].grant);
    }

    pub(crate) fn stop(&mut self, policy: &mut dyn Listener, sandbox: SandboxId) {
        self.tenants.retain(self.pool[sandbox].tenant);
        self.retire(policy, sandbox);
        self.emit(Action::Stop { sandbox });
    }

    /// Stops a sandbox that is fit for more calls.
    pub(crate) fn stop_for(&mut self, policy: &mut dyn Listener, id: SandboxId, cause: StopCause) {
        self.stop_causes.insert(id, cause);
        self.stop(policy, id);
    }

    /// Forgets a sandbox that has stopped.
    pub(crate) fn remove_sandbox(&mut self, policy: &mut dyn Listener, sandbox: SandboxId) {
        self.tenants.release(self.pool[sandbox].tenant);
        self.pool.remove(sandbox);
        self.end_stall(policy, sandbox);
        self.review_capped(policy);
    }

    /// One that waits for its own tenant's memory lets the others pass.
    fn next_planned(&self) -> Option<SandboxId> {
        self.pool.planned().find(|&id| {
            let planned = &self.pool[id];
            let used = self.pool.tenant_memory(planned.tenant).used + u128::from(planned.memory);
            used <= self.config.tenant_memory.into() || self.budget().is_too_large(planned.revision)
        })
    }

    /// Drops a planned sandbox, of which the driver never heard.
    fn discard(&mut self, policy: &mut dyn Listener, sandbox: SandboxId) {
        self.retire(policy, sandbox);
        self.pool.remove(sandbox);
        self.review_capped(policy);
    }

    fn retire(&mut self, policy: &mut dyn Listener, id: SandboxId) {
        let sandbox = &self.pool[id];
        let (revision, tenant) = (sandbox.revision, sandbox.tenant);
        if sandbox.state.is_idle() {
            self.vacate(id);
        } else if let Some(grant) = sandbox.grant {
            policy.on_grant_lost(self, id, grant);
        }
        self.pool.shift(self.now, id, State::Stopping, None);
        self.warming.end_start(id);
        self.note_room(policy, tenant);
        self.review(policy, revision);
    }

    fn review_capped(&mut self, policy: &mut dyn Listener) {
        while let Some(revision) = self.warming.pop_capped() {
            self.review_if_active(policy, revision);
        }
    }

    fn note_room(&mut self, policy: &mut dyn Listener, tenant: TenantId) {
        policy.on_tenant_room(tenant);
        self.warming.recall(tenant);
    }
}
