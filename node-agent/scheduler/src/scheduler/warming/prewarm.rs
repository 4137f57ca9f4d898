//! A wish for some sandboxes that is met once, unlike `min_warm`.

use std::time::Duration;

use super::next_after;
use crate::RevisionId;
use crate::scheduler::Scheduler;

#[derive(Clone, Copy, Debug)]
pub(super) struct Prewarm {
    target: usize,
    /// Ends the wish even if it loses its sandboxes as fast as they start.
    starts_left: usize,
}

impl Scheduler {
    /// Brings the revision up to `sandboxes` once, as far as its tenant's share of the pool allows.
    /// If idle sandboxes do not free enough memory, busy ones are stopped as their calls end. A
    /// failure ends it. Meanwhile no call evicts the revision's sandboxes.
    pub fn prewarm(&mut self, now: Duration, revision: RevisionId, sandboxes: usize) {
        self.advance(now);
        if self.is_active(revision) {
            self.end_proof(revision);
            self.wish_for(revision, sandboxes);
            self.settle();
        }
    }

    pub(super) fn wish_for(&mut self, revision: RevisionId, sandboxes: usize) {
        let room = self.config.most_memory() / self.pool.of(revision).spec.memory.max(1);
        let target = sandboxes.min(room.try_into().unwrap_or(usize::MAX));
        self.revisions[revision].wishes.prewarm = Some(Prewarm {
            target,
            starts_left: target,
        });
        self.review(revision);
    }

    /// A prewarm may commit more than the pool, so that it gets memory even under constant load.
    /// Nor does it wait for a pool that has shrunk, as parents' children may need what it reserves.
    pub(in crate::scheduler) fn plan_prewarms(&mut self) {
        self.begin_few_proofs();
        while self.may_warm_up()
            && (self.pool.memory().committed <= self.config.memory_pool.into()
                || self.pool.planned().next().is_none())
            && let Some(revision) = self.next_prewarm()
        {
            if !self.is_active(revision) {
                continue;
            }
            let own_pool = self.pool.of(revision);
            let has_its_share = own_pool.live > 0 && self.needs_reserve(revision);
            let is_full = has_its_share || self.pool.is_at_max(revision);
            if self.is_too_large(revision) || (is_full && own_pool.starting() == 0) {
                self.end_prewarm(revision);
            }
            if let Some(mut wish) = self.revisions[revision].wishes.prewarm
                && wish.starts_left > 0
                && !has_its_share
                && self.pool.of(revision).live < wish.target
                && self.is_fit_to_warm(revision)
            {
                wish.starts_left -= 1;
                self.revisions[revision].wishes.prewarm = Some(wish);
                self.warm_up(revision);
                self.warming.last_prewarmed = self.revisions[revision].tenant;
            }
        }
    }

    /// Tenants take turns, and proofs in bulk come last.
    fn next_prewarm(&mut self) -> Option<RevisionId> {
        while self.warming.prewarms.is_empty() {
            self.begin_proof_in_bulk()?;
        }
        let prewarms = &mut self.warming.prewarms;
        let (&tenant, _) = next_after(prewarms, self.warming.last_prewarmed).next()?;
        let mut line = prewarms.remove(&tenant)?;
        let revision = line.pop_first();
        if !line.is_empty() {
            prewarms.insert(tenant, line);
        }
        revision
    }

    pub(in crate::scheduler) fn end_prewarm(&mut self, revision: RevisionId) {
        let proof = self.end_proof(revision);
        let wish = self.revisions[revision].wishes.prewarm.take();
        if wish.is_some() && self.pool.of(revision).is_reserved {
            self.warming.ended.push((revision, proof));
        }
    }

    pub(super) fn review_prewarm(&mut self, revision: RevisionId) {
        let own_pool = self.pool.of(revision);
        let Some(wish) = self.revisions[revision].wishes.prewarm else {
            if own_pool.ready() > 0 {
                self.end_proof(revision);
            }
            return;
        };
        if own_pool.ready() >= wish.target || (wish.starts_left == 0 && own_pool.starting() == 0) {
            self.end_prewarm(revision);
        } else {
            (self.warming.prewarms.entry(own_pool.tenant).or_default()).insert(revision);
            self.pool.reserve(revision, true);
        }
    }
}
