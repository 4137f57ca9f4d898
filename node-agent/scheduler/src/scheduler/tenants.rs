//! A tenant's limits on memory and grants. One that is at a limit holds up no other.

mod share;

pub(super) use self::share::Waiting;
use super::Scheduler;
use crate::adaptive::turns::TenantId;
use crate::{RevisionId, StopCause};

impl Scheduler {
    /// Whether one more sandbox would fit its tenant's limit if `evictable` bytes were given up.
    pub(super) fn fits_tenant(&self, revision: RevisionId, evictable: u128) -> bool {
        let own_pool = self.pool.of(revision);
        let kept = self.pool.memory_of(own_pool.tenant).committed - evictable;
        kept + u128::from(own_pool.spec.memory) <= self.config.tenant_memory.into()
    }

    /// Whether it would once the tenant's idle sandboxes were evicted.
    pub(super) fn can_fit_tenant(&self, revision: RevisionId) -> bool {
        let tenant = self.revisions[revision].tenant;
        self.fits_tenant(revision, self.pool.memory_of(tenant).idle)
    }

    /// Whether one more sandbox would fit with no eviction at all.
    pub(super) fn fits_freely(&self, revision: RevisionId) -> bool {
        self.fits(revision, 0) && self.fits_tenant(revision, 0)
    }

    /// Evicts the tenant's idle sandboxes until `needed` more bytes fit, and says if they do.
    pub(super) fn evict_within(&mut self, tenant: TenantId, needed: u64) -> bool {
        let limit = self.config.tenant_memory;
        while self.pool.memory_of(tenant).committed + u128::from(needed) > limit.into() {
            match self.pool.victim(Some(tenant), limit) {
                Some(victim) => self.stop_for(victim, StopCause::TenantFull),
                None => return false,
            }
        }
        true
    }

    /// Whether the revision's tenant may take one more grant. `Adaptive` goes by `Reach` instead.
    pub(super) fn may_take_lane(&self, revision: RevisionId) -> bool {
        let grants = || self.pool.memory_of(self.revisions[revision].tenant).grants;
        self.config
            .tenant_cores()
            .is_none_or(|most| grants() < most)
    }

    /// Notes that the tenant may have gained room.
    pub(super) fn relieve(&mut self, tenant: TenantId) {
        self.queue.recall(tenant);
        self.warming.recall(tenant);
    }
}
