//! Bounds how many calls are paused.
//!
//! Each paused call holds a sandbox and takes time slices. They are bounded where calls begin, and
//! not where they are paused, or a tenant at the bound could keep its cores from all others.
//! Co-scheduled calls that turn to computing have begun already, and can overshoot the bound by any
//! number. They must not shut out other tenants, nor brief calls.

use super::fair_queue::{Candidate, Entry, FairQueue};
use super::job::Job;
use super::jobs::Jobs;
use crate::node::Node;
use crate::{MILLISECOND, Nanos, TenantId};

/// A tenant with this many for each core pauses more of its own only for a `BRIEF` call.
pub(super) const MANY_PAUSED: usize = 8;
/// With this many for each core, only calls that are known to be `BRIEF` begin. A tenant's own count
/// twice, so that it leaves room for the others.
const TOO_MANY_PAUSED: usize = 24;
/// With this many, they must also fit in the reserve.
const MOST_PAUSED: usize = 32;
/// No more of one tenant's count against the others, as it stops here unless it overshoots.
pub(super) const MOST_OF_A_TENANT: usize = MOST_PAUSED / 2;
/// A call stays in it until it ends, so those that only seemed brief cannot pile up.
const RESERVE: usize = MOST_PAUSED - TOO_MANY_PAUSED;
/// Such a call soon gives its core back.
const BRIEF: Nanos = 100 * MILLISECOND;

#[derive(Clone, Copy)]
pub(super) struct Admission<'a> {
    node: &'a Node,
    jobs: &'a Jobs,
    order: &'a FairQueue,
}

impl<'a> Admission<'a> {
    pub(super) fn new(node: &'a Node, jobs: &'a Jobs, order: &'a FairQueue) -> Self {
        Self { node, jobs, order }
    }

    pub(super) fn admits(self, entry: &Entry) -> bool {
        let (Candidate::Best(revision) | Candidate::Overdue(revision)) = entry.candidate else {
            return true;
        };
        let tenant = entry.account.tenant;
        let each = self.paused_per_core(tenant);
        let is_brief = || entry.cost < BRIEF && self.node.revisions[revision].profile.is_learned();
        each < TOO_MANY_PAUSED || (is_brief() && (each < MOST_PAUSED || self.has_reserve(tenant)))
    }

    /// A call that has begun only swaps with the one that it pauses.
    pub(super) fn may_pause_own(self, entry: &Entry) -> bool {
        entry.has_begun()
            || entry.cost < BRIEF
            || self.order.preempted(entry.account.tenant) < MANY_PAUSED * self.node.config.cores
    }

    pub(super) fn has_most_paused(self, tenant: TenantId) -> bool {
        self.paused_per_core(tenant) >= MOST_PAUSED
    }

    /// Whether a job that is beginning is let in only for being brief.
    pub(super) fn takes_reserve(self, job: &Job) -> bool {
        self.jobs.count_preempted() > 0
            && job.expected < BRIEF
            && self.paused_per_core(job.account.tenant) >= TOO_MANY_PAUSED
            && self.has_reserve(job.account.tenant)
    }

    fn paused_per_core(self, tenant: TenantId) -> usize {
        let paused = self.order.counted_preempted() + self.order.preempted(tenant);
        paused / self.node.config.cores.max(1)
    }

    fn has_reserve(self, tenant: TenantId) -> bool {
        self.jobs.reserve_used(tenant) < RESERVE * self.node.config.cores
    }
}
