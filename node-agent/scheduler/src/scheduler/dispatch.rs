//! Gives calls their lanes and sandboxes.

use std::time::Duration;

use super::Scheduler;
use crate::cores::Lane;
use crate::pool::State;
use crate::queue::Stage;
use crate::{Action, CallId, FunctionId, Refusal, SandboxId};

impl Scheduler {
    /// Serves the queue strictly in order, and says whether its head is left waiting for memory.
    /// Nothing passes such a call, or small functions could starve a large one.
    pub(super) fn dispatch(&mut self) -> bool {
        while let Some(call) = self.queue.next() {
            let function = self.queue[call].function;
            let stock = self.pool.stock(function);
            let idle = stock.warmest();
            if idle.is_none() && self.unclaimed_starts(function) > 0 {
                self.queue.shift(self.now, call, function, Stage::Cold);
            } else if !self.cores.has_room() {
                break;
            } else if let Some(sandbox) = idle {
                self.run(call, sandbox, false);
            } else if self.is_too_large(function) {
                self.refuse(call, Refusal::TooLarge);
            } else if let Some(sandbox) = stock.warm_ups.front() {
                self.claim(call, sandbox);
            } else if !self.prepare(function) {
                self.queue.shift(self.now, call, function, Stage::Parked);
            } else if self.fits(function, self.pool.memory().idle) {
                let sandbox = self.plan(function);
                self.claim(call, sandbox);
            } else {
                return true;
            }
        }
        false
    }

    /// Offers a sandbox that has just started or finished a call to its function's cold calls.
    pub(super) fn offer(&mut self, sandbox: SandboxId, is_new: bool) {
        let function = self.pool[sandbox].function;
        match self.queue.first(function, Stage::Cold) {
            Some(call) if self.is_adaptive() => self.run_now(call, sandbox, is_new),
            Some(call) if self.cores.has_room() => self.run(call, sandbox, is_new),
            _ => {}
        }
        self.requeue_stranded(function);
    }

    /// A cold call that has no start left to wait for.
    pub(super) fn stranded(&self, function: FunctionId) -> Option<CallId> {
        let call = self.queue.first(function, Stage::Cold)?;
        (self.unclaimed_starts(function) < 0).then_some(call)
    }

    pub(super) fn requeue_stranded(&mut self, function: FunctionId) {
        while let Some(call) = self.stranded(function) {
            self.queue.shift(self.now, call, function, Stage::Ranked);
        }
    }

    pub(super) fn unclaimed_starts(&self, function: FunctionId) -> isize {
        let starts = self.pool.stock(function).cold_starts.len();
        starts as isize - self.queue.count(function, Stage::Cold) as isize
    }

    /// The sandbox for a new call that has no rival and need not wait, which saves queueing it.
    pub(super) fn shortcut(&self, function: FunctionId) -> Option<SandboxId> {
        if self.queue.queued_calls() > 0 {
            return None;
        }
        let has_room = if self.is_adaptive() {
            self.adaptive.has_spare_seat()
        } else {
            self.cores.has_room()
        };
        self.pool.stock(function).warmest().filter(|_| has_room)
    }

    pub(super) fn run(&mut self, call: CallId, sandbox: SandboxId, is_cold: bool) {
        let lane = Some(self.take_lane(sandbox));
        let (function, waited) = (self.queue[call].function, self.now - self.queue[call].since);
        self.pool.shift(self.now, sandbox, State::Busy, lane);
        self.queue
            .shift(self.now, call, function, Stage::Running(sandbox));
        self.actions.push_back(Action::Run {
            call,
            sandbox,
            placement: self.cores.placement(lane),
            cold_start: is_cold.then(|| Duration::from_nanos(waited)),
        });
    }

    /// Gives a sandbox that is on its way a lane, and lets the call wait for it.
    fn claim(&mut self, call: CallId, sandbox: SandboxId) {
        let lane = Some(self.take_lane(sandbox));
        let (function, state) = (self.pool[sandbox].function, self.pool[sandbox].state);
        self.pool.shift(self.now, sandbox, state, lane);
        self.queue.shift(self.now, call, function, Stage::Cold);
    }

    fn take_lane(&mut self, sandbox: SandboxId) -> Lane {
        let (lane, resident) = self.cores.acquire(sandbox, self.pool[sandbox].lane);
        if let Some(other) = resident.filter(|&it| it != sandbox) {
            self.freeze(other);
        }
        lane
    }
}
