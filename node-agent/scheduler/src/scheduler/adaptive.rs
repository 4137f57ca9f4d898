//! `Adaptive`: the call with the least work left runs, and one that mostly waits borrows a core.
//!
//! Queued and paused calls file claims. The first claim gets room as a guest, a free seat, or the
//! seat of a much longer call. Calls that have begun are jobs, which are reviewed as they run.

mod admission;
mod children;
mod claims;
mod deadlines;
mod dispatch;
mod growth;
mod jobs;
mod memory;
mod places;
mod reviews;
mod sharing;
mod switching;
mod weighing;

use std::collections::BTreeSet;

use slotmap::SecondaryMap;

pub(super) use self::growth::Demand;
use crate::adaptive::job::Job;
use crate::adaptive::seats::Seats;
use crate::adaptive::turns::{TenantId, Turns};
use crate::{CallId, Nanos, RevisionId, SandboxId};

#[derive(Debug, Default)]
pub(super) struct Adaptive {
    pub(super) turns: Turns,
    pub(super) seats: Seats,
    pub(super) jobs: SecondaryMap<SandboxId, Job>,
    /// The calls that have begun and want a seat, in arrival order.
    pub(super) unseated: BTreeSet<(u64, SandboxId)>,
    /// The jobs that began as brief ones while too many calls were paused.
    reserve: Vec<(SandboxId, TenantId)>,
    /// When jobs other than owners are due for review.
    timers: BTreeSet<(Nanos, SandboxId)>,
    /// A call whose turn has come, and which waits for memory for its revision's first sandbox.
    pub(super) hungry: Option<(CallId, RevisionId)>,
    /// The revisions that make no claim until that call is fed.
    held_back: BTreeSet<RevisionId>,
    /// How long the latest start took, which stands in for revisions that have had none.
    cold_start: Option<Nanos>,
}

impl Adaptive {
    pub(super) fn has_spare_seat(&self) -> bool {
        self.unseated.is_empty() && self.seats.has_free()
    }
}
