//! Children compete as other calls do, but get their parent's seat, and any room that is left over.
//!
//! The parent goes on beside the seat as a guest, until its child ends or it is measured. So it
//! gains nothing by computing meanwhile: it shares the core with its own child, or pays for it.

use super::places::Place;
use crate::adaptive::job::{Job, Role};
use crate::scheduler::Scheduler;
use crate::scheduler::chains::Want;
use crate::{CallId, RevisionId, SandboxId};

impl Scheduler {
    /// Says whether a call is left waiting for memory.
    pub(in crate::scheduler) fn dispatch_with_children(&mut self) -> bool {
        if self.chains.is_short_of_memory {
            self.serve_children(|it, revision| it.pool.of(revision).idle() == 0);
        }
        let mut is_short = self.dispatch_adaptively();
        if self.serve_children(|_, _| true) {
            is_short = self.dispatch_adaptively();
        }
        is_short || self.chains.is_short_of_memory
    }

    pub(in crate::scheduler) fn seat_child(
        &mut self,
        call: CallId,
        idle: Option<SandboxId>,
    ) -> Result<(), Want> {
        let (revision, estimate) = (self.queue[call].revision, self.estimate(call));
        if idle.is_none() {
            // Its revision's sandboxes may all be waiting, in the end, for this call.
            let is_late = self.revisions[revision].habits.has_called
                && self.pool.of(revision).starting() == 0
                && self.now - self.queue[call].since >= self.cold_start(revision);
            let is_first = self.pool.of(revision).live == 0;
            if !(is_late || is_first || self.should_grow(call, estimate)) {
                return Err(Want::Sandbox);
            }
        }
        let free = self.free_place(revision, idle, idle.map_or(1.0, |_| estimate.share));
        let parent = self.queue[call].parent().and_then(|it| self.sandbox_of(it));
        let owner = parent.filter(|&it| self.adaptive.jobs[it].role == Role::Owner);
        if free.is_none() && owner.is_none() {
            return Err(Want::Core);
        }
        if idle.is_none() {
            self.make_room_for_child(call, revision)?;
        }
        let place = free.or_else(|| owner.map(|it| self.lend_seat(it)));
        match (place.ok_or(Want::Core)?, idle) {
            (place, Some(sandbox)) => self.begin_call(call, sandbox, estimate, place, false),
            (place, None) => self.grow(call, place),
        }
        Ok(())
    }

    /// The sandbox of the call's parent, if that has lent it its seat.
    pub(in crate::scheduler) fn lender_to(&mut self, call: CallId) -> Option<SandboxId> {
        let parent = self.queue.parent_of(call)?.kin.favourite == Some(call);
        let sandbox = self.sandbox_of(self.queue[call].parent().filter(|_| parent)?)?;
        self.adaptive.jobs.get(sandbox)?.loan?;
        // What it owes depends on who has had the seat, which is about to change.
        self.accrue(sandbox);
        Some(sandbox)
    }

    pub(in crate::scheduler) fn end_loan(&mut self, lender: SandboxId) {
        let Some(core) = self.adaptive.jobs.get(lender).map(|job| job.core) else {
            return;
        };
        let is_free = self.adaptive.seats.cores[core].owner.is_none();
        self.assign(
            lender,
            (if is_free { Role::Owner } else { Role::Standing }, core),
        );
    }

    /// Whether a lender's tenant is charged for the seat already.
    pub(super) fn is_paid_for(&self, lender: &Job) -> bool {
        let owner = self.adaptive.seats.cores[lender.core].owner;
        owner
            .map(|it| &self.adaptive.jobs[it])
            .is_some_and(|owner| owner.account.tenant == lender.account.tenant && owner.paused == 0)
    }

    fn lend_seat(&mut self, parent: SandboxId) -> Place {
        let job = &mut self.adaptive.jobs[parent];
        let (core, share) = (job.core, std::mem::take(&mut job.share));
        self.assign(parent, (Role::Guest, core));
        self.adaptive.jobs[parent].loan = Some(share);
        self.revise(parent);
        (Role::Owner, core)
    }

    fn make_room_for_child(&mut self, call: CallId, revision: RevisionId) -> Result<(), Want> {
        let own_pool = self.pool.of(revision);
        if own_pool.warm_ups.len() > 0 {
            return Ok(());
        }
        if !self.can_fit_tenant(revision) {
            return Err(Want::Sandbox);
        }
        if self.make_room(revision) {
            return Ok(());
        }
        // Other tenants' sandboxes are spared only while its own can make the room.
        if self.fits(revision, self.pool.memory().idle) && self.callers_fill_tenant(revision) {
            self.plan(revision);
            return Ok(());
        }
        if self.pool.of(revision).live == 0 {
            self.adaptive.hungry.get_or_insert((call, revision));
        }
        Err(Want::Memory)
    }
}
