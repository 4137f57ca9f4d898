//! A revision's own limits on its sandboxes. One that is at a limit holds up no other.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Scheduler;
use super::tenants::Waiting;
use crate::node::queue::Stage;
use crate::{Nanos, RevisionId, SandboxId, StopCause, nanos};

#[derive(Debug, Default)]
pub(super) struct Limits {
    /// The revisions whose queued calls have stepped aside.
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
        revision: RevisionId,
        max_sandboxes: Option<usize>,
        idle_timeout: Option<Duration>,
    ) {
        self.advance(now);
        if !self.is_active(revision) {
            return;
        }
        self.pool.respecify(revision, |it| {
            (it.max_sandboxes, it.idle_timeout) = (max_sandboxes, idle_timeout);
        });
        while self.is_over_max(revision)
            && let Some(sandbox) = self.pool.of(revision).coldest()
        {
            self.stop(sandbox);
        }
        if let Some(due) = self.revisions[revision].idle_check.take() {
            self.limits.idle_checks.remove(&(due, revision));
        }
        self.review(revision);
        self.settle();
    }

    /// Whether a free core would be of no use to the revision's calls.
    pub(super) fn is_blocked(&self, revision: RevisionId) -> bool {
        self.awaits_own_sandbox(revision)
            || !self.has_headroom_for(revision)
            || self.may_not_grow(revision)
    }

    /// `Adaptive` lets the rest of the tenant pass a revision that has a sandbox in use already.
    pub(super) fn may_not_grow(&self, revision: RevisionId) -> bool {
        let own_pool = self.pool.of(revision);
        self.is_adaptive() && own_pool.live > own_pool.idle() && self.yields_memory(revision)
    }

    /// Whether it has no sandbox to spare, and may not or need not start one.
    pub(super) fn awaits_own_sandbox(&self, revision: RevisionId) -> bool {
        let own_pool = self.pool.of(revision);
        (self.pool.is_at_max(revision) || self.starts_suffice(revision))
            && own_pool.idle() + own_pool.warm_ups.len() == 0
            && self.unclaimed_starts(revision) <= 0
    }

    pub(super) fn block(&mut self, revision: RevisionId) {
        self.limits.blocked.insert(revision);
    }

    pub(super) fn unblock(&mut self) {
        self.forget_quiet_callers();
        self.recall_waiting();
        if self.limits.blocked.is_empty() {
            return;
        }
        let mut blocked = std::mem::take(&mut self.limits.blocked);
        blocked.retain(|&revision| {
            let is_active = self.is_active(revision);
            let stays = is_active && self.is_blocked(revision);
            if is_active && !stays {
                self.queue.release(revision);
                self.queue.backlog.touch(revision);
            }
            stays
        });
        self.limits.blocked = blocked;
    }

    /// The revisions whose calls have stepped aside, and wait.
    pub(super) fn blocked(&self) -> impl Iterator<Item = RevisionId> {
        let blocked = self.limits.blocked.iter().copied();
        blocked.filter(|&it| self.is_active(it) && self.queue.count(it, Stage::Ranked) > 0)
    }

    pub(super) fn is_over_max(&self, revision: RevisionId) -> bool {
        let own_pool = self.pool.of(revision);
        (own_pool.spec.max_sandboxes).is_some_and(|most| own_pool.live > most.max(1))
    }

    /// If it does, it is reviewed once any sandbox has gone.
    pub(super) fn waits_at_max(&mut self, revision: RevisionId) -> bool {
        let is_at_max = self.pool.is_at_max(revision);
        self.limits.capped.extend(is_at_max.then_some(revision));
        is_at_max
    }

    pub(super) fn review_capped(&mut self) {
        while let Some(revision) = self.limits.capped.pop_first() {
            if self.is_active(revision) {
                self.review(revision);
            }
        }
    }

    pub(super) fn watch_idle(&mut self, revision: RevisionId) {
        if let Some((due, _)) = self.next_to_lapse(revision)
            && self.revisions[revision].idle_check.is_none()
        {
            self.revisions[revision].idle_check = Some(due);
            self.limits.idle_checks.insert((due, revision));
        }
    }

    pub(super) fn stop_idle(&mut self) {
        while let Some(&(due, revision)) = self.limits.idle_checks.first()
            && due <= self.now
        {
            self.limits.idle_checks.pop_first();
            if !self.is_active(revision) {
                continue;
            }
            while let Some((due, sandbox)) = self.next_to_lapse(revision)
                && due <= self.now
            {
                self.stop_for(sandbox, StopCause::IdleTimeout);
            }
            self.revisions[revision].idle_check = None;
            self.watch_idle(revision);
        }
    }

    /// The spare sandbox that will be the first to have been idle for too long, and when.
    fn next_to_lapse(&self, revision: RevisionId) -> Option<(Nanos, SandboxId)> {
        let own_pool = self.pool.of(revision);
        let timeout = nanos(own_pool.spec.idle_timeout?);
        let sandbox = own_pool
            .coldest()
            .filter(|&it| own_pool.spare() > 0 && !self.pool[it].is_working)?;
        let due = self.pool[sandbox].idle_since.saturating_add(timeout);
        Some((due, sandbox))
    }
}
