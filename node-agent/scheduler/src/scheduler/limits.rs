//! A function's own limits on its sandboxes. One that is at a limit holds up no other.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Scheduler;
use super::tenants::Waiting;
use crate::queue::Stage;
use crate::{Nanos, RevisionId, SandboxId, StopCause, nanos};

#[derive(Debug, Default)]
pub(super) struct Limits {
    /// The functions whose queued calls have stepped aside.
    blocked: BTreeSet<RevisionId>,
    /// Those that would warm a sandbox but for `max_sandboxes`.
    capped: BTreeSet<RevisionId>,
    idle_checks: BTreeSet<(Nanos, RevisionId)>,
    pub(super) waiting: Waiting,
}

impl Limits {
    pub(super) fn next_wake(&self) -> Nanos {
        self.idle_checks.first().map_or(Nanos::MAX, |it| it.0)
    }
}

impl Scheduler {
    /// Busy sandboxes beyond a lower `max_sandboxes` stop as their calls end.
    pub fn set_limits(
        &mut self,
        now: Duration,
        function: RevisionId,
        max_sandboxes: Option<usize>,
        idle_timeout: Option<Duration>,
    ) {
        self.advance(now);
        if !self.is_active(function) {
            return;
        }
        self.pool.respecify(function, |it| {
            (it.max_sandboxes, it.idle_timeout) = (max_sandboxes, idle_timeout);
        });
        while self.is_over_max(function)
            && let Some(sandbox) = self.pool.stock(function).coldest()
        {
            self.stop(sandbox);
        }
        if let Some(due) = self.functions[function].idle_check.take() {
            self.limits.idle_checks.remove(&(due, function));
        }
        self.review(function);
        self.settle();
    }

    /// Whether a free core would be of no use to the function's calls.
    pub(super) fn is_blocked(&self, function: RevisionId) -> bool {
        self.awaits_own_sandbox(function)
            || !self.has_headroom_for(function)
            || self.may_not_grow(function)
    }

    /// `Adaptive` lets the rest of the tenant pass a function that has a sandbox in use already.
    pub(super) fn may_not_grow(&self, function: RevisionId) -> bool {
        let stock = self.pool.stock(function);
        self.is_adaptive() && stock.live > stock.idle() && self.yields_memory(function)
    }

    /// Whether it has no sandbox to spare, and may not or need not start one.
    pub(super) fn awaits_own_sandbox(&self, function: RevisionId) -> bool {
        let stock = self.pool.stock(function);
        (self.pool.is_at_max(function) || self.starts_suffice(function))
            && stock.idle() + stock.warm_ups.len() == 0
            && self.unclaimed_starts(function) <= 0
    }

    pub(super) fn block(&mut self, function: RevisionId) {
        self.limits.blocked.insert(function);
    }

    pub(super) fn unblock(&mut self) {
        self.forget_quiet_callers();
        self.recall_waiting();
        if self.limits.blocked.is_empty() {
            return;
        }
        let mut blocked = std::mem::take(&mut self.limits.blocked);
        blocked.retain(|&function| {
            let is_active = self.is_active(function);
            let stays = is_active && self.is_blocked(function);
            if is_active && !stays {
                self.queue.release(function);
                self.queue.backlog.touch(function);
            }
            stays
        });
        self.limits.blocked = blocked;
    }

    /// The functions whose calls have stepped aside, and wait.
    pub(super) fn blocked(&self) -> impl Iterator<Item = RevisionId> {
        let blocked = self.limits.blocked.iter().copied();
        blocked.filter(|&it| self.is_active(it) && self.queue.count(it, Stage::Ranked) > 0)
    }

    pub(super) fn is_over_max(&self, function: RevisionId) -> bool {
        let stock = self.pool.stock(function);
        (stock.spec.max_sandboxes).is_some_and(|most| stock.live > most.max(1))
    }

    /// If it does, it is reviewed once any sandbox has gone.
    pub(super) fn waits_at_max(&mut self, function: RevisionId) -> bool {
        let is_at_max = self.pool.is_at_max(function);
        self.limits.capped.extend(is_at_max.then_some(function));
        is_at_max
    }

    pub(super) fn review_capped(&mut self) {
        while let Some(function) = self.limits.capped.pop_first() {
            if self.is_active(function) {
                self.review(function);
            }
        }
    }

    pub(super) fn watch_idle(&mut self, function: RevisionId) {
        if let Some((due, _)) = self.next_to_lapse(function)
            && self.functions[function].idle_check.is_none()
        {
            self.functions[function].idle_check = Some(due);
            self.limits.idle_checks.insert((due, function));
        }
    }

    pub(super) fn stop_idle(&mut self) {
        while let Some(&(due, function)) = self.limits.idle_checks.first()
            && due <= self.now
        {
            self.limits.idle_checks.pop_first();
            if !self.is_active(function) {
                continue;
            }
            while let Some((due, sandbox)) = self.next_to_lapse(function)
                && due <= self.now
            {
                self.stop_for(sandbox, StopCause::IdleTimeout);
            }
            self.functions[function].idle_check = None;
            self.watch_idle(function);
        }
    }

    /// The spare sandbox that will be the first to have been idle for too long, and when.
    fn next_to_lapse(&self, function: RevisionId) -> Option<(Nanos, SandboxId)> {
        let stock = self.pool.stock(function);
        let timeout = nanos(stock.spec.idle_timeout?);
        let sandbox = stock
            .coldest()
            .filter(|&it| stock.spare() > 0 && !self.pool[it].is_working)?;
        let due = self.pool[sandbox].idle_since.saturating_add(timeout);
        Some((due, sandbox))
    }
}
