//! The idle sandboxes that could make room, on the whole node or within one tenant.

use super::Pool;
use crate::adaptive::turns::TenantId;
use crate::{RevisionId, SandboxId};

impl Pool {
    /// The idle sandbox to evict next. A reserved one goes only if the planned ones would not fit
    /// in `limit` beside the reserved ones even once all calls had ended.
    pub(crate) fn victim(&mut self, tenant: Option<TenantId>, limit: u64) -> Option<SandboxId> {
        self.rank_victims();
        let sums = tenant.map_or(self.memory(), |it| self.memory_of(it));
        let counts = |&id: &SandboxId| tenant.is_none_or(|it| self[id].tenant == it);
        let is_stuck = || {
            let planned = self.planned().filter(counts);
            let planned: u128 = planned.map(|id| u128::from(self[id].memory)).sum();
            sums.reserved + planned > limit.into()
        };
        let has_any = sums.idle > 0 || (sums.reserved > 0 && is_stuck());
        has_any.then(|| self.eviction.all().find(counts))?
    }

    /// The revision's next sandbox to evict, if it has had no call and no `min_warm` needs it.
    pub(crate) fn never_used(&self, revision: RevisionId) -> Option<SandboxId> {
        let own_pool = self.of(revision);
        (own_pool.coldest()).filter(|&it| own_pool.spare() > 0 && self[it].uses == 0)
    }

    pub(crate) fn rank_victims(&mut self) {
        self.eviction.refresh(&self.by_revision, &self.sandboxes);
    }

    /// Each revision's first sandbox to evict, as last ranked, unless it is reserved.
    pub(crate) fn victims(&self) -> impl Iterator<Item = SandboxId> {
        self.eviction.unreserved()
    }

    /// The memory of the idle sandboxes that no `min_warm` needs.
    pub(crate) fn spare_memory(&mut self) -> u128 {
        self.rank_victims();
        self.eviction.spare_memory()
    }

    pub(crate) fn spare_memory_of(&mut self, tenant: TenantId) -> u128 {
        self.rank_victims();
        let own = self.victims().filter(|&id| self[id].tenant == tenant);
        own.map(|id| self.of(self[id].revision).spare_memory())
            .sum()
    }
}
