//! Sums of sandboxes' memory limits. They are wide so that no limit can overflow them.

use std::collections::BTreeMap;

use super::Stock;

#[derive(Debug, Default)]
pub(crate) struct Memory {
    /// Of the sandboxes that exist, which must fit the pool.
    pub(crate) used: u128,
    /// What `used` will be once the stopping ones are gone and the planned ones have started.
    pub(crate) committed: u128,
    /// Of the idle sandboxes that may be evicted.
    pub(crate) idle: u128,
    /// Of the idle sandboxes that a prewarm keeps.
    pub(super) reserved: u128,
    /// Of the sandboxes that `min_warm` covers.
    pub(crate) protected: u128,
    holdings: BTreeMap<u64, Holding>,
}

/// A tenant's part of what is committed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Holding {
    pub(crate) sandboxes: usize,
    pub(crate) memory: u128,
}

impl Memory {
    pub(crate) fn holding(&self, tenant: u64) -> Holding {
        self.holdings.get(&tenant).copied().unwrap_or_default()
    }

    /// The sum that counts the stock's idle sandboxes.
    pub(super) fn idle_for(&mut self, stock: &Stock) -> &mut u128 {
        if stock.is_reserved {
            &mut self.reserved
        } else {
            &mut self.idle
        }
    }

    pub(super) fn count_live(&mut self, stock: &mut Stock, change: isize) {
        let (before, protected) = (stock.memory_of(stock.live), stock.protected_memory());
        stock.live = stock.live.saturating_add_signed(change);
        let after = stock.memory_of(stock.live);
        self.protected = self.protected - protected + stock.protected_memory();
        self.committed = self.committed - before + after;
        let holding = self.holdings.entry(stock.spec.tenant).or_default();
        holding.memory = holding.memory - before + after;
        holding.sandboxes = holding.sandboxes.saturating_add_signed(change);
        if holding.sandboxes == 0 {
            self.holdings.remove(&stock.spec.tenant);
        }
    }
}
