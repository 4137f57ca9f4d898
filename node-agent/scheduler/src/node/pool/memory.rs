//! Sums over sandboxes, for the node and for each tenant. They are wide so that no memory limit can
//! overflow them.

use slotmap::SecondaryMap;

use super::revision_pool::RevisionPool;
use crate::TenantId;

#[derive(Debug, Default)]
pub(crate) struct Memory {
    /// Of the sandboxes that exist, which must fit the limit.
    pub(crate) used: u128,
    /// What `used` will be once the stopping ones are gone and the planned ones have started.
    pub(crate) committed: u128,
    /// Of the idle sandboxes that may be evicted.
    pub(crate) idle: u128,
    /// Of the idle sandboxes that a prewarm keeps.
    pub(super) reserved: u128,
    /// Of the sandboxes that `min_warm` covers.
    pub(crate) protected: u128,
    /// How many sandboxes make up `committed`.
    pub(crate) sandboxes: usize,
    /// How many of them hold a grant.
    pub(crate) grants: usize,
}

#[derive(Debug, Default)]
pub(super) struct Sums {
    pub(super) node: Memory,
    pub(super) tenants: SecondaryMap<TenantId, Memory>,
}

impl Memory {
    /// What no eviction could free.
    pub(crate) fn in_use(&self) -> u128 {
        self.committed - self.idle
    }

    /// The sum that counts the revision's idle sandboxes.
    pub(super) fn idle_for(&mut self, own: &RevisionPool) -> &mut u128 {
        if own.is_reserved {
            &mut self.reserved
        } else {
            &mut self.idle
        }
    }
}

impl Sums {
    pub(super) fn both(&mut self, tenant: TenantId) -> [&mut Memory; 2] {
        [&mut self.node, &mut self.tenants[tenant]]
    }

    pub(super) fn update(&mut self, tenant: TenantId, change: impl Fn(&mut Memory)) {
        self.both(tenant).into_iter().for_each(change);
    }

    /// Changes how many sandboxes a revision has, or must have.
    pub(super) fn resize(
        &mut self,
        own: &mut RevisionPool,
        change: impl FnOnce(&mut RevisionPool),
    ) {
        let (live, protected) = (own.live, own.protected_memory());
        change(own);
        self.update(own.tenant, |it| {
            it.protected = it.protected - protected + own.protected_memory();
            it.committed = it.committed - own.memory_of(live) + own.memory_of(own.live);
            it.sandboxes = it.sandboxes - live + own.live;
        });
    }
}
