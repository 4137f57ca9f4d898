//! A sandbox's life, from its plan to its end.

use std::time::Duration;

use super::Scheduler;
use crate::node::cores::Grant;
use crate::node::pool::State;
use crate::node::queue::Stage;
use crate::{Action, Refusal, RevisionId, SandboxId, StopCause};

impl Scheduler {
    pub fn handle_ready(&mut self, now: Duration, sandbox: SandboxId) {
        self.advance(now);
        let Some((revision, State::Starting)) = self.look_up(sandbox) else {
            return;
        };
        if self.is_active(revision) {
            self.learn_cold_start(sandbox);
            self.end_job(sandbox);
            self.rest(sandbox, false);
            self.warming.end_start(sandbox);
            self.note_success(revision);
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
            Some((revision, State::Starting)) => self.fail_start(revision, sandbox),
            Some((revision, State::Thawed | State::Frozen)) => self.back_off(revision),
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
    pub(super) fn fits(&self, revision: RevisionId, evictable: u128) -> bool {
        let needed = u128::from(self.pool.of(revision).spec.memory);
        self.pool.memory().committed - evictable + needed <= self.config.memory_pool.into()
    }

    pub(super) fn plan(&mut self, revision: RevisionId) -> SandboxId {
        let sandbox = self.pool.plan(revision);
        self.overdrawn.insert(self.revisions[revision].tenant);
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
            let (revision, grant) = (planned.revision, planned.grant);
            let used = self.pool.memory().used + u128::from(planned.memory);
            if self.is_too_large(revision) {
                self.discard(sandbox);
                self.requeue_stranded(revision);
            } else if used <= self.config.memory_pool.into() {
                self.pool.shift(self.now, sandbox, State::Starting, grant);
                self.actions.push_back(Action::Start {
                    sandbox,
                    revision,
                    placement: self.cores.placement(grant),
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
            let used = self.pool.memory_of(planned.tenant).used + u128::from(planned.memory);
            used <= self.config.tenant_memory.into() || self.is_too_large(planned.revision)
        })
    }

    /// Makes a starting or busy sandbox idle, unless a cold call takes it at once.
    pub(super) fn rest(&mut self, sandbox: SandboxId, is_paused: bool) {
        let revision = self.pool[sandbox].revision;
        if self.is_over_max(revision) {
            self.stop(sandbox);
            return self.requeue_stranded(revision);
        }
        let (grant, is_new) = (
            self.pool[sandbox].grant,
            self.pool[sandbox].state == State::Starting,
        );
        let may_stay_thawed = match grant {
            Some(Grant::Seat(core)) => !is_paused && self.reside(sandbox, core),
            Some(grant) => self.cores.release(grant, Some(sandbox)),
            None => !self.config.strategy.pins(),
        };
        self.pool.shift(self.now, sandbox, State::Thawed, grant);
        self.queue.backlog.touch(revision);
        self.relieve(self.pool[sandbox].tenant);
        self.offer(sandbox, is_new);
        if !may_stay_thawed && self.pool[sandbox].state == State::Thawed {
            self.freeze(sandbox);
        }
    }

    pub(super) fn freeze(&mut self, sandbox: SandboxId) {
        let grant = self.pool[sandbox].grant;
        self.vacate(sandbox);
        self.pool.shift(self.now, sandbox, State::Frozen, grant);
        self.actions.push_back(Action::Freeze { sandbox });
        self.watch_idle(self.pool[sandbox].revision);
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
        let revision = sandbox.revision;
        if sandbox.state.is_idle() {
            self.vacate(id);
        } else if let Some(grant) = sandbox.grant {
            self.release(id, grant);
        }
        self.pool.shift(self.now, id, State::Stopping, None);
        self.warming.end_start(id);
        self.relieve(self.pool[id].tenant);
        self.review(revision);
    }

    /// Notes that an idle sandbox is no longer unfrozen on the core where it last ran.
    pub(super) fn vacate(&mut self, sandbox: SandboxId) {
        match self.pool[sandbox].grant {
            Some(Grant::Seat(core)) => self.adaptive.seats.vacate(sandbox, core),
            grant => self.cores.vacate(sandbox, grant),
        }
    }

    fn release(&mut self, sandbox: SandboxId, grant: Grant) {
        match grant {
            Grant::Seat(_) => _ = self.end_job(sandbox),
            _ => _ = self.cores.release(grant, None),
        }
    }

    /// Lets a start go on as a warm-up.
    pub(super) fn drop_lane(&mut self, sandbox: SandboxId) {
        if let Some(grant) = self.pool[sandbox].grant {
            self.release(sandbox, grant);
            (self.pool).shift(self.now, sandbox, self.pool[sandbox].state, None);
            self.relieve(self.pool[sandbox].tenant);
        }
    }

    fn fail_start(&mut self, revision: RevisionId, sandbox: SandboxId) {
        let refusal = Refusal::StartFailed(sandbox);
        // Without its grant the start no longer counts, which shows whether a call relied on it.
        self.drop_lane(sandbox);
        if let Some(call) = self.stranded(revision) {
            self.refuse(call, refusal);
        }
        // Otherwise each call of a broken revision would hold a core for a whole start in turn.
        if self.pool.of(revision).ready() == 0 {
            self.refuse_all(revision, &[Stage::Parked, Stage::Ranked], refusal);
        }
        self.note_failure(revision);
        self.begin_back_off(revision, sandbox);
    }

    fn look_up(&self, sandbox: SandboxId) -> Option<(RevisionId, State)> {
        self.pool.get(sandbox).map(|it| (it.revision, it.state))
    }
}
