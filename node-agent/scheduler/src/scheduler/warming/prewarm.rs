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
    /// Brings the function up to `sandboxes` once, as far as its tenant's share of the pool allows.
    /// If idle sandboxes do not free enough memory, busy ones are stopped as their calls end. A
    /// failure ends it. Meanwhile no call evicts the function's sandboxes.
    pub fn prewarm(&mut self, now: Duration, function: RevisionId, sandboxes: usize) {
        self.advance(now);
        if self.is_active(function) {
            self.end_proof(function);
            self.wish_for(function, sandboxes);
            self.settle();
        }
    }

    pub(super) fn wish_for(&mut self, function: RevisionId, sandboxes: usize) {
        let room = self.config.most_memory() / self.pool.stock(function).spec.memory.max(1);
        let target = sandboxes.min(room.try_into().unwrap_or(usize::MAX));
        self.functions[function].wishes.prewarm = Some(Prewarm {
            target,
            starts_left: target,
        });
        self.review(function);
    }

    /// A prewarm may commit more than the pool, so that it gets memory even under constant load.
    /// Nor does it wait for a pool that has shrunk, as parents' children may need what it reserves.
    pub(in crate::scheduler) fn plan_prewarms(&mut self) {
        self.begin_few_proofs();
        while self.may_warm_up()
            && (self.pool.memory().committed <= self.config.memory_pool.into()
                || self.pool.planned().next().is_none())
            && let Some(function) = self.next_prewarm()
        {
            if !self.is_active(function) {
                continue;
            }
            let stock = self.pool.stock(function);
            let has_its_share = stock.live > 0 && self.needs_reserve(function);
            let is_full = has_its_share || self.pool.is_at_max(function);
            if self.is_too_large(function) || (is_full && stock.starting() == 0) {
                self.end_prewarm(function);
            }
            if let Some(mut wish) = self.functions[function].wishes.prewarm
                && wish.starts_left > 0
                && !has_its_share
                && self.pool.stock(function).live < wish.target
                && self.is_fit_to_warm(function)
            {
                wish.starts_left -= 1;
                self.functions[function].wishes.prewarm = Some(wish);
                self.warm_up(function);
                self.warming.last_prewarmed = self.functions[function].tenant;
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
        let function = line.pop_first();
        if !line.is_empty() {
            prewarms.insert(tenant, line);
        }
        function
    }

    pub(in crate::scheduler) fn end_prewarm(&mut self, function: RevisionId) {
        let proof = self.end_proof(function);
        let wish = self.functions[function].wishes.prewarm.take();
        if wish.is_some() && self.pool.stock(function).is_reserved {
            self.warming.ended.push((function, proof));
        }
    }

    pub(super) fn review_prewarm(&mut self, function: RevisionId) {
        let stock = self.pool.stock(function);
        let Some(wish) = self.functions[function].wishes.prewarm else {
            if stock.ready() > 0 {
                self.end_proof(function);
            }
            return;
        };
        if stock.ready() >= wish.target || (wish.starts_left == 0 && stock.starting() == 0) {
            self.end_prewarm(function);
        } else {
            (self.warming.prewarms.entry(stock.tenant).or_default()).insert(function);
            self.pool.reserve(function, true);
        }
    }
}
