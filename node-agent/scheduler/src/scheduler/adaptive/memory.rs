//! Who gets memory when the pool is full.

use super::claims::{Bid, Step};
use crate::node::queue::{Call, Stage};
use crate::scheduler::Scheduler;
use crate::scheduler::chains::Entry;
use crate::scheduler::revisions::Image;
use crate::{Nanos, RevisionId, SECOND, SandboxId, StopCause};

/// A sandbox that was used this recently is kept from those who have plenty.
const IN_USE: Nanos = 60 * SECOND;

impl Scheduler {
    /// The hungry call has the first right to memory that comes free.
    pub(super) fn feed_hungry(&mut self) {
        let Some((id, revision)) = self.adaptive.hungry.take() else {
            return;
        };
        let is_waiting = |call: &Call| (call.revision, call.stage) == (revision, Stage::Ranked);
        if self.queue.get(id).is_some_and(is_waiting)
            && self.pool.of(revision).live == 0
            && self.revisions[revision].image == Image::Present
            && !self.is_diverted(revision)
            && self.can_fit_tenant(revision)
            && (self.queue[id].parent().is_some() || !self.exceeds_share(revision))
            && !self.pool.is_at_max(revision)
            && self.leaves_headroom(id, Entry::Alone)
        {
            self.grow(id, self.any_place(revision, None, 1.0));
        }
        if self.adaptive.hungry.is_none() {
            let held_back = std::mem::take(&mut self.adaptive.held_back);
            for revision in held_back.into_iter().chain([revision]) {
                if self.is_active(revision) {
                    self.queue.backlog.touch(revision);
                }
            }
        }
    }

    /// Until the hungry call is overdue, those that soon give their sandboxes back may pass it.
    /// Those whose sandboxes it could not have always may. So may a tenant with less memory in
    /// use, unless the call is starved, or is a child, whose tenant can free none meanwhile.
    pub(super) fn may_pass_hungry(&self, bid: &Bid) -> bool {
        let Some(hungry) = self.adaptive.hungry.map(|(call, _)| &self.queue[call]) else {
            return true;
        };
        let has_less = self.memory_in_use(bid.revision) < self.memory_in_use(hungry.revision);
        match bid.step {
            _ if has_less && hungry.parent().is_none() && !self.is_starved(hungry.revision) => true,
            Step::Resume(_) | Step::Divert(_) => true,
            Step::Start(_) => false,
            Step::Run(_, sandbox) => {
                let is_brief = bid.estimate.time < self.cold_start(hungry.revision);
                (is_brief && self.now - hungry.since <= self.patience())
                    || self.is_guarded(sandbox, hungry.revision)
            }
        }
    }

    /// A revision with a sandbox for each core leaves another its last, if that is in use.
    pub(super) fn has_memory_to_grow(&mut self, revision: RevisionId) -> bool {
        if self.fits_freely(revision) {
            return true;
        }
        if !self.can_fit_tenant(revision)
            || !(self.fits(revision, 0) || self.can_make_room(revision))
        {
            return false;
        }
        self.pool.rank_victims();
        let own_pool = self.pool.of(revision);
        let takes_any = self.fits_tenant(revision, 0);
        let would_go = |&it: &SandboxId| takes_any || self.pool[it].tenant == own_pool.tenant;
        own_pool.live < self.config.cores
            || self.victims(revision).find(would_go).is_some_and(|victim| {
                let own_pool = self.pool.of(self.pool[victim].revision);
                own_pool.live > own_pool.spec.min_warm.max(self.is_in_use(victim).into())
            })
    }

    /// Evicts what it takes for one more sandbox to fit, unless that cannot be done.
    pub(super) fn make_room(&mut self, revision: RevisionId) -> bool {
        if !self.fits(revision, 0) && !self.can_make_room(revision) {
            return false;
        }
        let own_pool = self.pool.of(revision);
        self.evict_within(own_pool.tenant, own_pool.spec.memory);
        while !self.fits(revision, 0) {
            self.pool.rank_victims();
            let Some(victim) = self.victims(revision).next() else {
                break;
            };
            self.stop_for(victim, StopCause::PoolFull);
        }
        true
    }

    fn can_make_room(&mut self, revision: RevisionId) -> bool {
        if !self.fits(revision, self.pool.memory().idle) {
            return false;
        }
        self.pool.rank_victims();
        let mut freed = 0;
        self.victims(revision).any(|victim| {
            freed += self.pool.of(self.pool[victim].revision).idle_memory();
            self.fits(revision, freed)
        })
    }

    fn victims(&self, revision: RevisionId) -> impl Iterator<Item = SandboxId> {
        let victims = self.pool.victims();
        victims.filter(move |&victim| !self.is_guarded(victim, revision))
    }

    /// A tenant that has plenty takes nothing in use from one that has no more. It can make the
    /// room from its own sandboxes, as their calls end.
    fn is_guarded(&self, victim: SandboxId, revision: RevisionId) -> bool {
        let (own_pool, other) = (self.pool.of(revision), self.pool[victim].tenant);
        if other == own_pool.tenant || !self.is_in_use(victim) {
            return false;
        }
        let [own, other] = [own_pool.tenant, other].map(|it| self.pool.memory_of(it));
        own.sandboxes >= self.config.cores
            && own.committed >= other.committed.max(own_pool.spec.memory.into())
    }

    fn is_in_use(&self, sandbox: SandboxId) -> bool {
        self.now - self.pool[sandbox].idle_since < IN_USE
    }
}
