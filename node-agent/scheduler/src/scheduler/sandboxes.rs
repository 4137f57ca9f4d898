//! A sandbox's life, from its plan to its end.

use std::time::Duration;

use super::Scheduler;
use crate::cores::Lane;
use crate::pool::State;
use crate::queue::Stage;
use crate::{Action, Refusal, RevisionId, SandboxId, StopCause};

impl Scheduler {
    pub fn handle_ready(&mut self, now: Duration, sandbox: SandboxId) {
        self.advance(now);
        let Some((function, State::Starting)) = self.look_up(sandbox) else {
            return;
        };
        if self.is_active(function) {
            self.learn_cold_start(sandbox);
            self.end_job(sandbox);
            self.rest(sandbox, false);
            self.warming.end_start(sandbox);
            self.note_success(function);
        } else {
            self.stop(sandbox);
        }
        self.end_stall(sandbox);
        self.settle();
    }

    /// The sandbox failed to start, or died while idle. If it is running a call, report the
    /// call's finish instead.
    pub fn handle_lost(&mut self, now: Duration, sandbox: SandboxId) {
        self.advance(now);
        match self.look_up(sandbox) {
            Some((function, State::Starting)) => self.fail_start(function, sandbox),
            Some((function, State::Thawed | State::Frozen)) => self.back_off(function),
            _ => return,
        }
        self.stop(sandbox);
        self.end_stall(sandbox);
        self.settle();
    }

    pub fn handle_gone(&mut self, now: Duration, sandbox: SandboxId) {
        self.advance(now);
        if let Some((_, State::Stopping)) = self.look_up(sandbox) {
            self.adaptive.turns.release(self.pool[sandbox].tenant);
            self.pool.remove(sandbox);
            self.end_stall(sandbox);
            self.review_capped();
            self.settle();
        }
    }

    /// Whether one more sandbox would fit if `evictable` bytes were given up.
    pub(super) fn fits(&self, function: RevisionId, evictable: u128) -> bool {
        let needed = u128::from(self.pool.stock(function).spec.memory);
        self.pool.memory().committed - evictable + needed <= self.config.memory_pool.into()
    }

    pub(super) fn plan(&mut self, function: RevisionId) -> SandboxId {
        let sandbox = self.pool.plan(function);
        self.overdrawn.insert(self.functions[function].tenant);
        self.evict_excess();
        sandbox
    }

    pub(super) fn evict_excess(&mut self) {
        if !self.overdrawn.is_empty() {
            let mut overdrawn = std::mem::take(&mut self.overdrawn);
            overdrawn.retain(|&it| self.adaptive.turns.has(it) && !self.evict_within(it, 0));
            self.overdrawn = overdrawn;
        }
        while self.pool.memory().committed > self.config.memory_pool.into()
            && let Some(victim) = self.pool.victim(None, self.config.memory_pool)
        {
            self.stop_for(victim, StopCause::PoolFull);
        }
    }

    /// Starts the planned sandboxes, in order, as far as memory has really come free.
    pub(super) fn launch_planned(&mut self) {
        while let Some(sandbox) = self.next_planned() {
            let planned = &self.pool[sandbox];
            let (function, lane) = (planned.function, planned.lane);
            let used = self.pool.memory().used + u128::from(planned.memory);
            if self.is_too_large(function) {
                self.discard(sandbox);
                self.requeue_stranded(function);
            } else if used <= self.config.memory_pool.into() {
                self.pool.shift(self.now, sandbox, State::Starting, lane);
                self.actions.push_back(Action::Start {
                    sandbox,
                    function,
                    placement: self.cores.placement(lane),
                });
            } else {
                break;
            }
        }
    }

    /// One that waits for its own tenant's memory lets the others pass.
    fn next_planned(&self) -> Option<SandboxId> {
        self.pool.planned().find(|&id| {
            let planned = &self.pool[id];
            let used = self.pool.holding(planned.tenant).used + u128::from(planned.memory);
            used <= self.config.tenant_memory.into() || self.is_too_large(planned.function)
        })
    }

    /// Makes a starting or busy sandbox idle, unless a cold call takes it at once.
    pub(super) fn rest(&mut self, sandbox: SandboxId, is_paused: bool) {
        let function = self.pool[sandbox].function;
        if self.is_over_max(function) {
            self.stop(sandbox);
            return self.requeue_stranded(function);
        }
        let (lane, is_new) = (
            self.pool[sandbox].lane,
            self.pool[sandbox].state == State::Starting,
        );
        let may_stay_thawed = match lane {
            Some(Lane::Seat(core)) => !is_paused && self.reside(sandbox, core),
            Some(lane) => self.cores.release(lane, Some(sandbox)),
            None => !self.config.strategy.pins(),
        };
        self.pool.shift(self.now, sandbox, State::Thawed, lane);
        self.queue.backlog.touch(function);
        self.relieve(self.pool[sandbox].tenant);
        self.offer(sandbox, is_new);
        if !may_stay_thawed && self.pool[sandbox].state == State::Thawed {
            self.freeze(sandbox);
        }
    }

    pub(super) fn freeze(&mut self, sandbox: SandboxId) {
        let lane = self.pool[sandbox].lane;
        self.vacate(sandbox);
        self.pool.shift(self.now, sandbox, State::Frozen, lane);
        self.actions.push_back(Action::Freeze { sandbox });
        self.watch_idle(self.pool[sandbox].function);
    }

    pub(super) fn stop(&mut self, sandbox: SandboxId) {
        self.adaptive.turns.retain(self.pool[sandbox].tenant);
        self.retire(sandbox);
        self.actions.push_back(Action::Stop { sandbox });
    }

    /// Drops a planned sandbox, of which the driver never heard.
    pub(super) fn discard(&mut self, sandbox: SandboxId) {
        self.retire(sandbox);
        self.pool.remove(sandbox);
        self.review_capped();
    }

    fn retire(&mut self, id: SandboxId) {
        let sandbox = &self.pool[id];
        let function = sandbox.function;
        if sandbox.state.is_idle() {
            self.vacate(id);
        } else if let Some(lane) = sandbox.lane {
            self.release(id, lane);
        }
        self.pool.shift(self.now, id, State::Stopping, None);
        self.warming.end_start(id);
        self.relieve(self.pool[id].tenant);
        self.review(function);
    }

    /// Notes that an idle sandbox is no longer unfrozen on the core where it last ran.
    pub(super) fn vacate(&mut self, sandbox: SandboxId) {
        match self.pool[sandbox].lane {
            Some(Lane::Seat(core)) => self.adaptive.seats.vacate(sandbox, core),
            lane => self.cores.vacate(sandbox, lane),
        }
    }

    fn release(&mut self, sandbox: SandboxId, lane: Lane) {
        match lane {
            Lane::Seat(_) => _ = self.end_job(sandbox),
            _ => _ = self.cores.release(lane, None),
        }
    }

    /// Lets a start go on as a warm-up.
    pub(super) fn drop_lane(&mut self, sandbox: SandboxId) {
        if let Some(lane) = self.pool[sandbox].lane {
            self.release(sandbox, lane);
            (self.pool).shift(self.now, sandbox, self.pool[sandbox].state, None);
            self.relieve(self.pool[sandbox].tenant);
        }
    }

    fn fail_start(&mut self, function: RevisionId, sandbox: SandboxId) {
        let refusal = Refusal::StartFailed(sandbox);
        // Without its lane the start no longer counts, which shows whether a call relied on it.
        self.drop_lane(sandbox);
        if let Some(call) = self.stranded(function) {
            self.refuse(call, refusal);
        }
        // Otherwise each call of a broken function would hold a core for a whole start in turn.
        if self.pool.stock(function).ready() == 0 {
            self.refuse_all(function, &[Stage::Parked, Stage::Ranked], refusal);
        }
        self.note_failure(function);
        self.begin_back_off(function, sandbox);
    }

    fn look_up(&self, sandbox: SandboxId) -> Option<(RevisionId, State)> {
        self.pool.get(sandbox).map(|it| (it.function, it.state))
    }
}
