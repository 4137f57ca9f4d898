//! Gives calls their grants and sandboxes.

use std::time::Duration;

use super::Scheduler;
use crate::node::cores::Grant;
use crate::node::pool::State;
use crate::node::queue::Stage;
use crate::{Action, CallId, Nanos, Placement, RevisionId, SandboxId};

impl Scheduler {
    /// Serves the queue strictly in order, and says whether its head is left waiting for memory.
    /// Nothing passes such a call, or small revisions could starve a large one. Other tenants do
    /// until its own has no sandbox in use, or it is starved.
    pub(super) fn dispatch(&mut self) -> bool {
        self.fill_shared();
        if self.chains.is_short_of_memory {
            return true;
        }
        while let Some(call) = self.queue.next() {
            let revision = self.queue[call].revision;
            let own_pool = self.pool.of(revision);
            let idle = own_pool.warmest();
            if self.is_blocked(revision) {
                self.block(revision);
                self.queue.hold(call);
            } else if idle.is_none() && self.is_diverted(revision) {
                self.divert(call);
            } else if !self.cores.has_room() {
                break;
            } else if !self.may_take_lane(revision) || self.queue.is_behind_aside(call) {
                self.queue.set_aside(call);
            } else if self.yields_memory(revision) {
                self.wait_for_memory(revision);
                self.queue.set_aside(call);
            } else if let Some(sandbox) = idle {
                self.run(call, sandbox, false);
            } else if let Some(sandbox) = own_pool.warm_ups.front() {
                self.claim(call, sandbox);
            } else if !self.prepare(revision) {
                self.queue.shift(self.now, call, revision, Stage::Parked);
            } else if !self.can_fit_tenant(revision) {
                self.queue.set_aside(call);
            } else if self.fits(revision, self.pool.memory().idle) {
                let sandbox = self.plan(revision);
                self.claim(call, sandbox);
            } else {
                self.wait_for_memory(revision);
                return true;
            }
            self.fill_shared();
        }
        false
    }

    /// Whether a call that finds no idle sandbox has no use for a grant.
    pub(super) fn is_diverted(&self, revision: RevisionId) -> bool {
        self.unclaimed_starts(revision) > 0
            || self.refusal_for(revision).is_some()
            || self.may_not_start(revision)
    }

    /// Refuses the call, or takes it out of the way until its revision can have a sandbox.
    pub(super) fn divert(&mut self, call: CallId) {
        let revision = self.queue[call].revision;
        if self.unclaimed_starts(revision) > 0 {
            self.queue.shift(self.now, call, revision, Stage::Cold);
        } else if let Some(refusal) = self.refusal_for(revision) {
            self.refuse(call, refusal);
        } else {
            self.prepare(revision);
            self.queue.shift(self.now, call, revision, Stage::Parked);
        }
    }

    /// Offers a sandbox that has just started or finished a call to the calls that wait for one.
    pub(super) fn offer(&mut self, sandbox: SandboxId, is_new: bool) {
        let revision = self.pool[sandbox].revision;
        let has_room = self.cores.has_room() && self.may_take_lane(revision);
        let parked =
            || (self.queue.first(revision, Stage::Parked)).filter(|_| !self.is_blocked(revision));
        let has_lane = |call| has_room || self.lane_to_borrow(call).is_some();
        match self.queue.first(revision, Stage::Cold) {
            Some(call) if self.is_adaptive() => self.run_now(call, sandbox, is_new),
            cold => match cold.or_else(parked) {
                Some(call) if has_lane(call) && !self.is_adaptive() => {
                    self.run(call, sandbox, is_new)
                }
                _ => self.unpark(revision),
            },
        }
        self.requeue_stranded(revision);
    }

    /// A cold call that has no start left to wait for.
    pub(super) fn stranded(&self, revision: RevisionId) -> Option<CallId> {
        let call = self.queue.first(revision, Stage::Cold)?;
        (self.unclaimed_starts(revision) < 0).then_some(call)
    }

    pub(super) fn requeue_stranded(&mut self, revision: RevisionId) {
        while let Some(call) = self.stranded(revision) {
            self.queue.shift(self.now, call, revision, Stage::Ranked);
        }
    }

    pub(super) fn unclaimed_starts(&self, revision: RevisionId) -> isize {
        let starts = self.pool.of(revision).cold_starts.len();
        starts as isize - self.queue.count(revision, Stage::Cold) as isize
    }

    /// The sandbox for a new call that has no rival and need not wait, which saves queueing it.
    pub(super) fn shortcut(&self, revision: RevisionId) -> Option<SandboxId> {
        if self.queue.queued_calls() > 0 || self.sharing.has(revision) || self.is_blocked(revision)
        {
            return None;
        }
        let has_room = if self.is_adaptive() {
            self.adaptive.has_spare_seat() && !self.reach(revision, None).is_confined()
        } else {
            self.cores.has_room() && self.may_take_lane(revision)
        };
        let idle = self.pool.of(revision).warmest();
        idle.filter(|_| has_room && !self.exceeds_share(revision))
    }

    pub(super) fn run(&mut self, call: CallId, sandbox: SandboxId, is_cold: bool) {
        let grant = Some(self.take_lane(call, sandbox));
        let (revision, waited) = (self.queue[call].revision, self.now - self.queue[call].since);
        self.pool.shift(self.now, sandbox, State::Busy, grant);
        self.queue
            .shift(self.now, call, revision, Stage::Running(sandbox));
        self.send_first_call(
            call,
            sandbox,
            self.cores.placement(grant),
            is_cold.then_some(waited),
        );
    }

    /// Gives a sandbox that is on its way a grant, and lets the call wait for it.
    pub(super) fn claim(&mut self, call: CallId, sandbox: SandboxId) {
        if self.is_in_doubt(self.pool[sandbox].revision) {
            return self.divert(call);
        }
        let grant = Some(self.take_lane(call, sandbox));
        let (revision, state) = (self.pool[sandbox].revision, self.pool[sandbox].state);
        self.pool.shift(self.now, sandbox, state, grant);
        self.queue.shift(self.now, call, revision, Stage::Cold);
    }

    /// The call has just turned its sandbox busy, having waited for so long if that is new.
    pub(super) fn send_first_call(
        &mut self,
        call: CallId,
        sandbox: SandboxId,
        placement: Placement,
        cold_start: Option<Nanos>,
    ) {
        self.note_call();
        self.time_trial(self.pool[sandbox].revision);
        self.open_sandbox(call, sandbox, cold_start.is_some());
        self.actions.push_back(Action::Run {
            call,
            sandbox,
            placement,
            cold_start: cold_start.map(Duration::from_nanos),
        });
    }

    fn take_lane(&mut self, call: CallId, sandbox: SandboxId) -> Grant {
        if let Some(grant) = self.lane_to_borrow(call) {
            self.vacate(sandbox);
            return self.cores.borrow(grant);
        }
        let (grant, resident) = self.cores.acquire(sandbox, self.pool[sandbox].grant);
        if let Some(other) = resident.filter(|&it| it != sandbox) {
            self.freeze(other);
        }
        grant
    }
}
