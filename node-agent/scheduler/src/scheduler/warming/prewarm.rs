//! A wish for some sandboxes that is met once, unlike `min_warm`.

use std::time::Duration;

use crate::FunctionId;
use crate::scheduler::Scheduler;

#[derive(Clone, Copy, Debug)]
pub(super) struct Prewarm {
    target: usize,
    /// Ends the wish even if it loses its sandboxes as fast as they start.
    starts_left: usize,
}

impl Scheduler {
    /// Brings the function up to `sandboxes` once, as far as the pool allows. If idle sandboxes
    /// do not free enough memory, busy ones are stopped as their calls end. A failure ends it.
    /// Meanwhile no call evicts the function's sandboxes.
    pub fn prewarm(&mut self, now: Duration, function: FunctionId, sandboxes: usize) {
        self.advance(now);
        if self.is_active(function) {
            let room = self.config.most_memory() / self.pool.stock(function).spec.memory.max(1);
            let target = sandboxes.min(room.try_into().unwrap_or(usize::MAX));
            self.functions[function].wishes.prewarm = Some(Prewarm {
                target,
                starts_left: target,
            });
            self.review(function);
            self.settle();
        }
    }

    /// A prewarm may commit more than the pool, so that it gets memory even under constant load.
    /// Nor does it wait for a pool that has shrunk, as parents' children may need what it reserves.
    pub(in crate::scheduler) fn plan_prewarms(&mut self) {
        while let Some(&function) = self.warming.prewarms.first()
            && self.may_warm_up()
            && (self.pool.memory().committed <= self.config.memory_pool.into()
                || self.pool.planned().next().is_none())
        {
            self.warming.prewarms.pop_first();
            if !self.is_active(function) {
                continue;
            }
            let is_full =
                self.pool.is_at_max(function) && self.pool.stock(function).starting() == 0;
            if self.is_too_large(function) || is_full {
                self.end_prewarm(function);
            }
            if let Some(mut wish) = self.functions[function].wishes.prewarm
                && wish.starts_left > 0
                && self.pool.stock(function).live < wish.target
                && self.is_fit_to_warm(function)
            {
                wish.starts_left -= 1;
                self.functions[function].wishes.prewarm = Some(wish);
                self.warm_up(function);
            }
        }
    }

    pub(in crate::scheduler) fn end_prewarm(&mut self, function: FunctionId) {
        let wish = self.functions[function].wishes.prewarm.take();
        if wish.is_some() && self.pool.stock(function).is_reserved {
            self.warming.ended.push(function);
        }
    }

    pub(super) fn review_prewarm(&mut self, function: FunctionId) {
        let Some(wish) = self.functions[function].wishes.prewarm else {
            return;
        };
        let stock = self.pool.stock(function);
        if stock.ready() >= wish.target || (wish.starts_left == 0 && stock.starting() == 0) {
            self.end_prewarm(function);
        } else {
            self.warming.prewarms.insert(function);
            self.pool.reserve(function, true);
        }
    }
}
