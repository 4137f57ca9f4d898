//! Whether there is memory for one more sandbox: in the pool, in its tenant's limit, and in its
//! tenant's fair share.
//!
//! A running call cannot be made to give its sandbox up, so some memory must stay unused for those
//! that have yet to ask. A call therefore begins only if it leaves a reserve, in proportion to what
//! its tenant has in use, and room for any waiting tenant that has less. Idle sandboxes count as
//! unused, since they can be evicted. A child is exempt, as its parent holds memory until it ends.

use std::collections::BTreeMap;

use super::pool::Pool;
use super::queue::{Queue, Stage};
use super::revisions::Revisions;
use crate::{CallKey, Config, Nanos, RevisionId, TenantId};

/// A tenant leaves one sandbox's room for this many in use, to the nearest whole number.
const IN_USE_PER_SPARE: u128 = 8;
/// The same, rounded down, while no other tenant has a revision on the node.
const IN_USE_PER_SPARE_ALONE: u128 = 16;

/// For each tenant that waits for memory, the revision that does.
pub(super) type MemoryWaiters = BTreeMap<TenantId, RevisionId>;

pub(crate) struct Budget<'a> {
    pub(super) now: Nanos,
    pub(super) config: &'a Config,
    pub(super) pool: &'a Pool,
    pub(super) queue: &'a Queue,
    pub(super) revisions: &'a Revisions,
    pub(super) waiters: &'a MemoryWaiters,
    pub(super) tenants: usize,
}

impl Budget<'_> {
    /// Whether one more sandbox would fit the pool if `evictable` bytes were given up.
    pub(crate) fn fits_pool(&self, revision: RevisionId, evictable: u128) -> bool {
        let kept = self.pool.memory().committed - evictable;
        kept + self.size(revision) <= self.config.memory_pool.into()
    }

    /// The same for its tenant's limit.
    pub(crate) fn fits_tenant(&self, revision: RevisionId, evictable: u128) -> bool {
        let tenant = self.pool.of(revision).tenant;
        let kept = self.pool.tenant_memory(tenant).committed - evictable;
        kept + self.size(revision) <= self.config.tenant_memory.into()
    }

    /// Whether it would fit the pool once idle sandboxes were evicted.
    pub(crate) fn can_fit_pool(&self, revision: RevisionId) -> bool {
        self.fits_pool(revision, self.pool.memory().idle)
    }

    /// The same for its tenant's limit.
    pub(crate) fn can_fit_tenant(&self, revision: RevisionId) -> bool {
        let tenant = self.pool.of(revision).tenant;
        self.fits_tenant(revision, self.pool.tenant_memory(tenant).idle)
    }

    /// Whether it would fit both with no eviction at all.
    pub(crate) fn fits_freely(&self, revision: RevisionId) -> bool {
        self.fits_pool(revision, 0) && self.fits_tenant(revision, 0)
    }

    /// Whether it would not fit even on an empty node.
    pub(crate) fn is_too_large(&self, revision: RevisionId) -> bool {
        self.size(revision) > self.config.most_memory().into()
    }

    /// Whether one more of the revision's sandboxes in use would take what is left for others.
    pub(crate) fn exceeds_share(&self, revision: RevisionId) -> bool {
        let left = self.to_leave(revision);
        left > 0 && !self.leaves_unused(revision, left)
    }

    /// Whether its calls must wait for memory, and let other tenants' pass meanwhile.
    pub(crate) fn must_yield(&self, revision: RevisionId) -> bool {
        self.exceeds_share(revision)
            || (self.tenants > 1
                && self.tenant_in_use(revision) > 0
                && !self.leaves_unused(revision, 0))
    }

    /// Whether any tenant's calls do.
    pub(crate) fn has_waiters(&self) -> bool {
        !self.waiters.is_empty()
    }

    /// The memory that the revision's tenant has in use.
    pub(crate) fn tenant_in_use(&self, revision: RevisionId) -> u128 {
        let tenant = self.pool.of(revision).tenant;
        self.pool.tenant_memory(tenant).in_use()
    }

    /// Whether one more sandbox would eat into the reserve.
    pub(crate) fn needs_reserve(&self, revision: RevisionId) -> bool {
        self.reserve(revision) > 0 && self.unused() < self.room_needed(revision)
    }

    /// Whether it has an overdue call and no sandbox in use, and would get one once other tenants'
    /// calls ended. They then begin no more until it fits, or small calls could pass it for ever.
    pub(crate) fn is_starved(&self, revision: RevisionId) -> bool {
        let own = self.pool.of(revision);
        let is_overdue =
            |call: CallKey| self.now - self.queue[call].since > self.config.overdue_after();
        (self.queue.first(revision, Stage::Ranked)).is_some_and(is_overdue)
            && own.live == own.idle()
            && self.tenant_in_use(revision) + self.room_needed(revision)
                <= self.config.memory_pool.into()
            && self.can_fit_tenant(revision)
            && self.pool.may_take_grant(revision)
    }

    fn size(&self, revision: RevisionId) -> u128 {
        self.pool.of(revision).memory_of(1)
    }

    fn unused(&self) -> u128 {
        u128::from(self.config.memory_pool).saturating_sub(self.pool.memory().in_use())
    }

    fn leaves_unused(&self, revision: RevisionId, left: u128) -> bool {
        let own = self.pool.of(revision);
        let is_counted_already = match own.idle() {
            0 => {
                own.warm_ups.len() > 0
                    || own.cold_starts.len() > self.queue.count(revision, Stage::Cold)
            }
            _ => own.is_reserved,
        };
        is_counted_already || self.unused() >= self.size(revision) + left
    }

    fn to_leave(&self, revision: RevisionId) -> u128 {
        let reserve = self.reserve(revision);
        if !self.has_waiters() {
            return reserve;
        }
        let is_owed = |&it: &RevisionId| self.revisions.is_active(it) && self.owes(revision, it);
        let owed = self.waiters.values().copied().filter(is_owed);
        // A starved revision owes none, or it and those that it holds up would wait for each other.
        let owed = (owed.map(|other| self.room_needed(other)).max())
            .filter(|_| !self.is_starved(revision));
        reserve.max(owed.unwrap_or(0))
    }

    /// Whether it must leave room for `other`, which waits.
    fn owes(&self, revision: RevisionId, other: RevisionId) -> bool {
        let own = self.tenant_in_use(revision);
        let is_foreign = self.pool.of(revision).tenant != self.pool.of(other).tenant;
        (own > 0 && self.tenant_in_use(other) + self.size(other) <= own)
            || (is_foreign && self.unused() < self.room_needed(other) && self.is_starved(other))
    }

    fn room_needed(&self, revision: RevisionId) -> u128 {
        self.size(revision) + self.reserve(revision)
    }

    /// In whole sandboxes, so that a small pool can be filled. A revision's first leaves only half,
    /// so that one revision does not shut out the rest of its tenant.
    fn reserve(&self, revision: RevisionId) -> u128 {
        let own = self.pool.of(revision);
        let size = own.memory_of(1);
        let in_use = self.pool.tenant_memory(own.tenant).in_use() / size.max(1) + 1;
        let spares = match self.tenants {
            1 => in_use / IN_USE_PER_SPARE_ALONE,
            _ => (in_use + IN_USE_PER_SPARE / 2) / IN_USE_PER_SPARE,
        };
        let is_first = own.live == own.idle();
        size * if is_first { spares / 2 } else { spares }
    }
}
