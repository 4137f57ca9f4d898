//! Gives calls their lanes and sandboxes.

use std::time::Duration;

use super::Scheduler;
use crate::cores::Lane;
use crate::pool::State;
use crate::queue::Stage;
use crate::{Action, CallId, Nanos, Placement, RevisionId, SandboxId};

impl Scheduler {
    /// Serves the queue strictly in order, and says whether its head is left waiting for memory.
    /// Nothing passes such a call, or small functions could starve a large one. Other tenants do
    /// until its own has no sandbox in use, or it is starved.
    pub(super) fn dispatch(&mut self) -> bool {
        self.fill_shared();
        if self.chains.is_short_of_memory {
            return true;
        }
        while let Some(call) = self.queue.next() {
            let function = self.queue[call].function;
            let stock = self.pool.stock(function);
            let idle = stock.warmest();
            if self.is_blocked(function) {
                self.block(function);
                self.queue.hold(call);
            } else if idle.is_none() && self.is_diverted(function) {
                self.divert(call);
            } else if !self.cores.has_room() {
                break;
            } else if !self.may_take_lane(function) || self.queue.is_behind_aside(call) {
                self.queue.set_aside(call);
            } else if self.yields_memory(function) {
                self.wait_for_memory(function);
                self.queue.set_aside(call);
            } else if let Some(sandbox) = idle {
                self.run(call, sandbox, false);
            } else if let Some(sandbox) = stock.warm_ups.front() {
                self.claim(call, sandbox);
            } else if !self.prepare(function) {
                self.queue.shift(self.now, call, function, Stage::Parked);
            } else if !self.can_fit_tenant(function) {
                self.queue.set_aside(call);
            } else if self.fits(function, self.pool.memory().idle) {
                let sandbox = self.plan(function);
                self.claim(call, sandbox);
            } else {
                self.wait_for_memory(function);
                return true;
            }
            self.fill_shared();
        }
        false
    }

    /// Whether a call that finds no idle sandbox has no use for a lane.
    pub(super) fn is_diverted(&self, function: RevisionId) -> bool {
        self.unclaimed_starts(function) > 0
            || self.refusal_for(function).is_some()
            || self.may_not_start(function)
    }

    /// Refuses the call, or takes it out of the way until its function can have a sandbox.
    pub(super) fn divert(&mut self, call: CallId) {
        let function = self.queue[call].function;
        if self.unclaimed_starts(function) > 0 {
            self.queue.shift(self.now, call, function, Stage::Cold);
        } else if let Some(refusal) = self.refusal_for(function) {
            self.refuse(call, refusal);
        } else {
            self.prepare(function);
            self.queue.shift(self.now, call, function, Stage::Parked);
        }
    }

    /// Offers a sandbox that has just started or finished a call to the calls that wait for one.
    pub(super) fn offer(&mut self, sandbox: SandboxId, is_new: bool) {
        let function = self.pool[sandbox].function;
        let has_room = self.cores.has_room() && self.may_take_lane(function);
        let parked =
            || (self.queue.first(function, Stage::Parked)).filter(|_| !self.is_blocked(function));
        let has_lane = |call| has_room || self.lane_to_borrow(call).is_some();
        match self.queue.first(function, Stage::Cold) {
            Some(call) if self.is_adaptive() => self.run_now(call, sandbox, is_new),
            cold => match cold.or_else(parked) {
                Some(call) if has_lane(call) && !self.is_adaptive() => {
                    self.run(call, sandbox, is_new)
                }
                _ => self.unpark(function),
            },
        }
        self.requeue_stranded(function);
    }

    /// A cold call that has no start left to wait for.
    pub(super) fn stranded(&self, function: RevisionId) -> Option<CallId> {
        let call = self.queue.first(function, Stage::Cold)?;
        (self.unclaimed_starts(function) < 0).then_some(call)
    }

    pub(super) fn requeue_stranded(&mut self, function: RevisionId) {
        while let Some(call) = self.stranded(function) {
            self.queue.shift(self.now, call, function, Stage::Ranked);
        }
    }

    pub(super) fn unclaimed_starts(&self, function: RevisionId) -> isize {
        let starts = self.pool.stock(function).cold_starts.len();
        starts as isize - self.queue.count(function, Stage::Cold) as isize
    }

    /// The sandbox for a new call that has no rival and need not wait, which saves queueing it.
    pub(super) fn shortcut(&self, function: RevisionId) -> Option<SandboxId> {
        if self.queue.queued_calls() > 0 || self.sharing.has(function) || self.is_blocked(function)
        {
            return None;
        }
        let has_room = if self.is_adaptive() {
            self.adaptive.has_spare_seat() && !self.reach(function, None).is_confined()
        } else {
            self.cores.has_room() && self.may_take_lane(function)
        };
        let idle = self.pool.stock(function).warmest();
        idle.filter(|_| has_room && !self.exceeds_share(function))
    }

    pub(super) fn run(&mut self, call: CallId, sandbox: SandboxId, is_cold: bool) {
        let lane = Some(self.take_lane(call, sandbox));
        let (function, waited) = (self.queue[call].function, self.now - self.queue[call].since);
        self.pool.shift(self.now, sandbox, State::Busy, lane);
        self.queue
            .shift(self.now, call, function, Stage::Running(sandbox));
        self.send_first_call(
            call,
            sandbox,
            self.cores.placement(lane),
            is_cold.then_some(waited),
        );
    }

    /// Gives a sandbox that is on its way a lane, and lets the call wait for it.
    pub(super) fn claim(&mut self, call: CallId, sandbox: SandboxId) {
        if self.is_in_doubt(self.pool[sandbox].function) {
            return self.divert(call);
        }
        let lane = Some(self.take_lane(call, sandbox));
        let (function, state) = (self.pool[sandbox].function, self.pool[sandbox].state);
        self.pool.shift(self.now, sandbox, state, lane);
        self.queue.shift(self.now, call, function, Stage::Cold);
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
        self.time_trial(self.pool[sandbox].function);
        self.open_sandbox(call, sandbox, cold_start.is_some());
        self.actions.push_back(Action::Run {
            call,
            sandbox,
            placement,
            cold_start: cold_start.map(Duration::from_nanos),
        });
    }

    fn take_lane(&mut self, call: CallId, sandbox: SandboxId) -> Lane {
        if let Some(lane) = self.lane_to_borrow(call) {
            self.vacate(sandbox);
            return self.cores.borrow(lane);
        }
        let (lane, resident) = self.cores.acquire(sandbox, self.pool[sandbox].lane);
        if let Some(other) = resident.filter(|&it| it != sandbox) {
            self.freeze(other);
        }
        lane
    }
}
