//! Where a job can go at nobody's expense.

use crate::adaptive::job::Role;
use crate::adaptive::seats::{Core, Reach};
use crate::estimates::share::{LIGHT, Share};
use crate::scheduler::Scheduler;
use crate::{RevisionId, SandboxId};

pub(super) type Place = (Role, usize);

impl Scheduler {
    /// Whether a start may spread to this core until the next event. A limit on tenants' cores
    /// rules that out, and so does any other strategy.
    pub fn is_core_idle(&self, index: usize) -> bool {
        self.is_adaptive()
            && self.config.tenant_cores().is_none()
            && (self.adaptive.seats.cores.get(index)).is_some_and(Core::is_idle)
    }

    /// The cores that are open to the revision, or to the job in this sandbox of it.
    pub(in crate::scheduler) fn reach(
        &self,
        revision: RevisionId,
        sandbox: Option<SandboxId>,
    ) -> Reach {
        let Some(most) = self.config.tenant_cores() else {
            return Reach::default();
        };
        let job = sandbox.and_then(|it| self.adaptive.jobs.get(it));
        let leaving = job.filter(|it| it.role != Role::Paused).map(|it| it.core);
        (self.adaptive.seats).reach(self.revisions[revision].tenant, most, leaving)
    }

    pub(super) fn any_place(
        &self,
        revision: RevisionId,
        sandbox: Option<SandboxId>,
        share: Share,
    ) -> Place {
        let beside = || {
            (
                Role::Standing,
                self.quietest(sandbox, &self.reach(revision, sandbox)),
            )
        };
        self.free_place(revision, sandbox, share)
            .unwrap_or_else(beside)
    }

    pub(super) fn free_place(
        &self,
        revision: RevisionId,
        sandbox: Option<SandboxId>,
        share: Share,
    ) -> Option<Place> {
        let cores = &self.adaptive.seats.cores;
        if share >= LIGHT && !self.adaptive.seats.has_free() {
            return None;
        }
        let reach = self.reach(revision, sandbox);
        let is_free = |it| reach.contains(it) && cores.get(it).is_some_and(|it| it.owner.is_none());
        let job = sandbox.and_then(|it| self.adaptive.jobs.get(it));
        // A standing job's own load must not drive it from a core that it has to itself.
        let index = match job.filter(|it| it.role == Role::Standing) {
            Some(job) if is_free(job.core) => job.core,
            _ => self.quietest(sandbox, &reach),
        };
        if share < LIGHT {
            let pausable = self.revisions[revision].pausable;
            let has_room = |&it: &usize| share <= cores[it].room() && cores[it].admits(pausable);
            let other = || {
                self.adaptive
                    .seats
                    .lender(pausable, &reach)
                    .filter(has_room)
            };
            if let Some(index) = Some(index).filter(has_room).or_else(other) {
                return Some((Role::Guest, index));
            }
        }
        is_free(index).then_some((Role::Owner, index))
    }

    /// A paused job stays where it was if it may.
    pub(super) fn core_for_moment(&self, sandbox: SandboxId) -> usize {
        let job = &self.adaptive.jobs[sandbox];
        match self.reach(job.revision, Some(sandbox)) {
            reach if reach.contains(job.core) => job.core,
            reach => self.quietest(Some(sandbox), &reach),
        }
    }

    fn quietest(&self, sandbox: Option<SandboxId>, reach: &Reach) -> usize {
        let last = sandbox.and_then(|it| self.pool[it].grant?.seat());
        self.adaptive.seats.quietest(sandbox, last, reach)
    }
}
