//! Starts that fail or are stuck, which must cost other revisions nothing.
//!
//! After a failed start, a revision backs off. Its next start holds no core, and nor does any while
//! the container runtime is stuck.

use std::collections::BTreeSet;

use corelane_model::backoff::Backoff;
use slotmap::SecondaryMap;

use crate::collections::timers::Timers;
use crate::{Nanos, RevisionId, SECOND, SandboxId, nanos};

/// Short, so that a function whose database is back is soon served again.
const LONGEST_FOR_CALLS: Nanos = 30 * SECOND;

#[derive(Debug, Default)]
pub(crate) struct Failures {
    backoffs: SecondaryMap<RevisionId, Backoff>,
    /// Each revision's latest start, if that failed.
    failed_starts: SecondaryMap<RevisionId, SandboxId>,
    /// When calls may start a sandbox again.
    call_retries: Timers,
    /// When `min_warm` may.
    warm_up_retries: Timers,
    stalled: BTreeSet<SandboxId>,
}

impl Failures {
    /// The revision's image could not be fetched, or its sandbox did not start.
    pub(crate) fn note_failure(&mut self, now: Nanos, revision: RevisionId) {
        let mut backoff = self.backoff(revision);
        backoff.fail();
        self.backoffs.insert(revision, backoff);
        self.delay_warm_ups(now, revision);
    }

    pub(crate) fn note_failed_start(&mut self, now: Nanos, revision: RevisionId, id: SandboxId) {
        self.note_failure(now, revision);
        let delay = nanos(self.backoff(revision).delay()).min(LONGEST_FOR_CALLS);
        self.call_retries.set(revision, now.saturating_add(delay));
        self.failed_starts.insert(revision, id);
    }

    /// Holds back `min_warm`, so that sandboxes that die while idle are not replaced in a loop.
    pub(crate) fn delay_warm_ups(&mut self, now: Nanos, revision: RevisionId) {
        let delay = nanos(self.backoff(revision).delay());
        (self.warm_up_retries).set(revision, now.saturating_add(delay));
    }

    pub(crate) fn note_success(&mut self, revision: RevisionId) {
        self.warm_up_retries.cancel(revision);
        self.forget(revision);
    }

    pub(super) fn forget(&mut self, revision: RevisionId) {
        self.backoffs.remove(revision);
        self.failed_starts.remove(revision);
        self.call_retries.cancel(revision);
    }

    pub(crate) fn note_stall(&mut self, sandbox: SandboxId) {
        self.stalled.insert(sandbox);
    }

    /// Says whether this was the last sandbox on which the runtime was stuck.
    pub(super) fn end_stall(&mut self, sandbox: SandboxId) -> bool {
        self.stalled.remove(&sandbox) && self.stalled.is_empty()
    }

    pub(super) fn is_stalled(&self) -> bool {
        !self.stalled.is_empty()
    }

    /// Whether its image or its start has failed since a start last succeeded.
    pub(crate) fn has_failed(&self, revision: RevisionId) -> bool {
        self.backoff(revision).has_failed()
    }

    /// Whether a start of the revision would hold no core.
    pub(crate) fn is_in_doubt(&self, revision: RevisionId) -> bool {
        self.failed_starts.contains_key(revision) || self.is_stalled()
    }

    /// The failed start after which the revision's calls still back off.
    pub(super) fn backing_off(&self, now: Nanos, revision: RevisionId) -> Option<SandboxId> {
        self.call_retries.get(revision).filter(|&due| due > now)?;
        self.failed_starts.get(revision).copied()
    }

    pub(crate) fn allows_warm_up(&self, now: Nanos, revision: RevisionId) -> bool {
        (self.warm_up_retries.get(revision)).is_none_or(|due| due <= now)
    }

    pub(super) fn next_timeout(&self) -> Nanos {
        self.call_retries.next().min(self.warm_up_retries.next())
    }

    /// Ends a back-off of calls that would last no longer than `until`.
    pub(super) fn pop_call_retry(&mut self, until: Nanos) -> Option<RevisionId> {
        self.call_retries.pop(until)
    }

    /// The same for `min_warm`. The revision may be gone.
    pub(super) fn pop_warm_up_retry(&mut self, until: Nanos) -> Option<RevisionId> {
        self.warm_up_retries.pop(until)
    }

    fn backoff(&self, revision: RevisionId) -> Backoff {
        self.backoffs.get(revision).copied().unwrap_or_default()
    }
}
