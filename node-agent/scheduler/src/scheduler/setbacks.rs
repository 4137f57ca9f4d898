//! Starts that fail or are stuck, which must cost other functions nothing.
//!
//! After a failed start, a function backs off. Its next start holds no core, and nor does any while
//! the container runtime is stuck.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Scheduler;
use crate::pool::State;
use crate::{Nanos, Refusal, RevisionId, SECOND, SandboxId};

/// Short, so that a function whose database is back is soon served again.
const LONGEST_BACK_OFF: Nanos = 30 * SECOND;

#[derive(Debug, Default)]
pub(super) struct Setbacks {
    stalled: BTreeSet<SandboxId>,
    back_offs: BTreeSet<(Nanos, RevisionId)>,
}

/// A function's latest start, if that failed.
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
            let function = self.pool[start].function;
            self.drop_lane(start);
            self.requeue_stranded(function);
            self.queue.backlog.touch(function);
        }
        self.settle();
    }

    /// Why a call to the function would be refused, however empty the node.
    pub(super) fn refusal_for(&self, function: RevisionId) -> Option<Refusal> {
        if self.is_too_large(function) {
            return Some(Refusal::TooLarge);
        }
        let failed = self.backing_off(function)?;
        (self.pool.stock(function).live == 0).then_some(Refusal::StartFailed(failed.sandbox))
    }

    /// Whether a start of the function would hold no core.
    pub(super) fn is_in_doubt(&self, function: RevisionId) -> bool {
        self.functions[function].failed_start.is_some() || !self.setbacks.stalled.is_empty()
    }

    /// Whether its calls must make do with the sandboxes that it has or is starting.
    pub(super) fn may_not_start(&self, function: RevisionId) -> bool {
        self.is_in_doubt(function)
            && (self.pool.stock(function).starting() > 0
                || self.backing_off(function).is_some()
                || !(self.setbacks.stalled.is_empty() || self.fits_freely(function)))
    }

    pub(super) fn end_stall(&mut self, sandbox: SandboxId) {
        if self.setbacks.stalled.remove(&sandbox) && self.setbacks.stalled.is_empty() {
            for function in self.functions.keys().collect::<Vec<_>>() {
                self.review(function);
            }
        }
    }

    pub(super) fn begin_back_off(&mut self, function: RevisionId, sandbox: SandboxId) {
        let delay = self.retry_delay(function).min(LONGEST_BACK_OFF);
        let retry_at = self.now.saturating_add(delay);
        self.set_failed_start(function, Some(FailedStart { sandbox, retry_at }));
    }

    pub(super) fn set_failed_start(&mut self, function: RevisionId, new: Option<FailedStart>) {
        let back_offs = &mut self.setbacks.back_offs;
        if let Some(old) = std::mem::replace(&mut self.functions[function].failed_start, new) {
            back_offs.remove(&(old.retry_at, function));
        }
        back_offs.extend(new.map(|it| (it.retry_at, function)));
    }

    /// Ends the back-offs that would last no longer than `until`.
    pub(super) fn end_back_offs(&mut self, until: Nanos) {
        while let Some(&(due, function)) = self.setbacks.back_offs.first()
            && due <= until
        {
            self.setbacks.back_offs.pop_first();
            if let Some(failed) = &mut self.functions[function].failed_start {
                failed.retry_at = 0;
            }
            self.review(function);
        }
    }

    fn backing_off(&self, function: RevisionId) -> Option<FailedStart> {
        (self.functions[function].failed_start).filter(|it| it.retry_at > self.now)
    }
}
