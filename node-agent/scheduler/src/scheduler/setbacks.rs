//! Starts that fail or are stuck, which must cost other revisions nothing.
//!
//! After a failed start, a revision backs off. Its next start holds no core, and nor does any while
//! the container runtime is stuck.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Scheduler;
use crate::node::pool::State;
use crate::{Nanos, Refusal, RevisionId, SECOND, SandboxId};

/// Short, so that a revision whose database is back is soon served again.
const LONGEST_BACK_OFF: Nanos = 30 * SECOND;

#[derive(Debug, Default)]
pub(super) struct Setbacks {
    stalled: BTreeSet<SandboxId>,
    back_offs: BTreeSet<(Nanos, RevisionId)>,
}

/// A revision's latest start, if that failed.
#[derive(Clone, Copy, Debug)]
pub(super) struct FailedStart {
    sandbox: SandboxId,
    retry_at: Nanos,
}

impl Setbacks {
    pub(super) fn next_wake(&self) -> Nanos {
        self.back_offs.first().map_or(Nanos::MAX, |it| it.0)
    }
}

impl Scheduler {
    /// The container runtime is stuck on a sandbox that is starting or stopping. Until that is
    /// ready, lost or gone, no start holds a core and no call evicts a sandbox.
    pub fn handle_stalled(&mut self, now: Duration, sandbox: SandboxId) {
        self.advance(now);
        let Some(state @ (State::Starting | State::Stopping)) =
            self.pool.get(sandbox).map(|it| it.state)
        else {
            return;
        };
        self.setbacks.stalled.insert(sandbox);
        let starts = self.pool.planned();
        let starts = starts.chain((state == State::Starting).then_some(sandbox));
        for start in starts.collect::<Vec<_>>() {
            let revision = self.pool[start].revision;
            self.drop_lane(start);
            self.requeue_stranded(revision);
            self.queue.backlog.touch(revision);
        }
        self.settle();
    }

    /// Why a call to the revision would be refused, however empty the node.
    pub(super) fn refusal_for(&self, revision: RevisionId) -> Option<Refusal> {
        if self.is_too_large(revision) {
            return Some(Refusal::TooLarge);
        }
        let failed = self.backing_off(revision)?;
        (self.pool.of(revision).live == 0).then_some(Refusal::StartFailed(failed.sandbox))
    }

    /// Whether a start of the revision would hold no core.
    pub(super) fn is_in_doubt(&self, revision: RevisionId) -> bool {
        self.revisions[revision].failed_start.is_some() || !self.setbacks.stalled.is_empty()
    }

    /// Whether its calls must make do with the sandboxes that it has or is starting.
    pub(super) fn may_not_start(&self, revision: RevisionId) -> bool {
        self.is_in_doubt(revision)
            && (self.pool.of(revision).starting() > 0
                || self.backing_off(revision).is_some()
                || !(self.setbacks.stalled.is_empty() || self.fits_freely(revision)))
    }

    pub(super) fn end_stall(&mut self, sandbox: SandboxId) {
        if self.setbacks.stalled.remove(&sandbox) && self.setbacks.stalled.is_empty() {
            for revision in self.revisions.keys().collect::<Vec<_>>() {
                self.review(revision);
            }
        }
    }

    pub(super) fn begin_back_off(&mut self, revision: RevisionId, sandbox: SandboxId) {
        let delay = self.retry_delay(revision).min(LONGEST_BACK_OFF);
        let retry_at = self.now.saturating_add(delay);
        self.set_failed_start(revision, Some(FailedStart { sandbox, retry_at }));
    }

    pub(super) fn set_failed_start(&mut self, revision: RevisionId, new: Option<FailedStart>) {
        let back_offs = &mut self.setbacks.back_offs;
        if let Some(old) = std::mem::replace(&mut self.revisions[revision].failed_start, new) {
            back_offs.remove(&(old.retry_at, revision));
        }
        back_offs.extend(new.map(|it| (it.retry_at, revision)));
    }

    /// Ends the back-offs that would last no longer than `until`.
    pub(super) fn end_back_offs(&mut self, until: Nanos) {
        while let Some(&(due, revision)) = self.setbacks.back_offs.first()
            && due <= until
        {
            self.setbacks.back_offs.pop_first();
            if let Some(failed) = &mut self.revisions[revision].failed_start {
                failed.retry_at = 0;
            }
            self.review(revision);
        }
    }

    fn backing_off(&self, revision: RevisionId) -> Option<FailedStart> {
        (self.revisions[revision].failed_start).filter(|it| it.retry_at > self.now)
    }
}
