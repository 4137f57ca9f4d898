//! Finds the sandboxes that have been idle for longer than their `idle_timeout`.

use super::pool::Pool;
use crate::collections::timers::Timers;
use crate::{Nanos, RevisionId, SandboxId, nanos};

/// When to look at each revision. A look may come early, so that a warm call moves no timer.
#[derive(Debug, Default)]
pub(super) struct IdleChecks(Timers);

impl IdleChecks {
    pub(super) fn watch(&mut self, pool: &Pool, revision: RevisionId) {
        if let Some((due, _)) = next_to_expire(pool, revision)
            && self.0.get(revision).is_none()
        {
            self.0.set(revision, due);
        }
    }

    pub(super) fn cancel(&mut self, revision: RevisionId) {
        self.0.cancel(revision);
    }

    pub(super) fn next_timeout(&self) -> Nanos {
        self.0.next()
    }

    /// The revision may be gone.
    pub(super) fn pop_due(&mut self, now: Nanos) -> Option<RevisionId> {
        self.0.pop(now)
    }
}

/// The spare sandbox that will be the first to have been idle for too long, and when.
pub(super) fn next_to_expire(pool: &Pool, revision: RevisionId) -> Option<(Nanos, SandboxId)> {
    let own = pool.of(revision);
    let timeout = nanos(own.spec.idle_timeout?);
    let sandbox = (own.coldest()).filter(|&it| own.spare() > 0 && !pool[it].is_working)?;
    Some((pool[sandbox].idle_since.saturating_add(timeout), sandbox))
}
