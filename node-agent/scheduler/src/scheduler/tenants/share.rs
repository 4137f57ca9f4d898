//! Shares the pool among tenants, with no limit set.
//!
//! A running call cannot be made to give its sandbox up, so some memory must stay unused for those
//! that have yet to ask. A call therefore begins only if it leaves a reserve, in proportion to what
//! its tenant has in use, and room for any waiting tenant that has less. Idle sandboxes count as
//! unused, since they can be evicted. A child is exempt, as its parent holds memory until it ends.

use std::collections::BTreeMap;

use crate::adaptive::turns::TenantId;
use crate::node::queue::Stage;
use crate::scheduler::Scheduler;
use crate::{CallId, RevisionId};

/// A tenant leaves one sandbox's room for this many in use, to the nearest whole number.
const IN_USE_PER_SPARE: u128 = 8;
/// The same, rounded down, while no other tenant has a revision on the node.
const IN_USE_PER_SPARE_ALONE: u128 = 16;

/// For each tenant that waits for memory, the revision that does.
#[derive(Debug, Default)]
pub(in crate::scheduler) struct Waiting(BTreeMap<TenantId, RevisionId>);

impl Waiting {
    pub(in crate::scheduler) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Scheduler {
    /// Whether one more of the revision's sandboxes in use would take what is left for others.
    pub(in crate::scheduler) fn exceeds_share(&self, revision: RevisionId) -> bool {
        let left = self.memory_to_leave(revision);
        left > 0 && !self.leaves_unused(revision, left)
    }

    /// Whether its calls must wait for memory, and let other tenants' pass meanwhile.
    pub(in crate::scheduler) fn yields_memory(&self, revision: RevisionId) -> bool {
        let has_contenders = self.adaptive.turns.tenant_count() > 1;
        self.exceeds_share(revision)
            || (has_contenders
                && self.memory_in_use(revision) > 0
                && !self.leaves_unused(revision, 0))
    }

    /// Tenants that have more leave it room from now on, while it has calls queued.
    pub(in crate::scheduler) fn wait_for_memory(&mut self, revision: RevisionId) {
        (self.limits.waiting.0).insert(self.revisions[revision].tenant, revision);
    }

    /// Any tenant's event may have made room for those that wait.
    pub(in crate::scheduler) fn recall_waiting(&mut self) {
        self.limits.waiting.0.retain(|&tenant, &mut revision| {
            self.queue.recall(tenant);
            self.revisions.contains_key(revision) && self.queue.count(revision, Stage::Ranked) > 0
        });
    }

    /// That of the revision's tenant.
    pub(in crate::scheduler) fn memory_in_use(&self, revision: RevisionId) -> u128 {
        self.pool.memory_of(self.pool.of(revision).tenant).in_use()
    }

    /// Whether one more sandbox would eat into the reserve.
    pub(in crate::scheduler) fn needs_reserve(&self, revision: RevisionId) -> bool {
        self.reserve(revision) > 0 && self.unused_memory() < self.room_needed(revision)
    }

    /// Whether it has an overdue call and no sandbox in use, and would get one once other tenants'
    /// calls ended. They then begin no more until it fits, or small calls could pass it for ever.
    pub(in crate::scheduler) fn is_starved(&self, revision: RevisionId) -> bool {
        let own_pool = self.pool.of(revision);
        let is_overdue = |call: CallId| self.now - self.queue[call].since > self.patience();
        (self.queue.first(revision, Stage::Ranked)).is_some_and(is_overdue)
            && own_pool.live == own_pool.idle()
            && self.memory_in_use(revision) + self.room_needed(revision)
                <= self.config.memory_pool.into()
            && self.can_fit_tenant(revision)
            && (self.is_adaptive() || self.may_take_lane(revision))
    }

    fn leaves_unused(&self, revision: RevisionId, left: u128) -> bool {
        let own_pool = self.pool.of(revision);
        let is_counted_already = match own_pool.idle() {
            0 => own_pool.warm_ups.len() > 0 || self.unclaimed_starts(revision) > 0,
            _ => own_pool.is_reserved,
        };
        is_counted_already || self.unused_memory() >= own_pool.memory_of(1) + left
    }

    fn unused_memory(&self) -> u128 {
        u128::from(self.config.memory_pool).saturating_sub(self.pool.memory().in_use())
    }

    fn memory_to_leave(&self, revision: RevisionId) -> u128 {
        let own = self.memory_in_use(revision);
        let waiting = self.limits.waiting.0.values().copied();
        let owed =
            waiting.filter(|&other| self.is_active(other) && self.owes_room(revision, other));
        // A starved revision owes none, or it and those that it holds up would wait for each other.
        let owed = (owed.map(|other| self.room_needed(other)).max())
            .filter(|_| !self.is_starved(revision));
        let reserve = if own == 0 { 0 } else { self.reserve(revision) };
        reserve.max(owed.unwrap_or(0))
    }

    fn owes_room(&self, revision: RevisionId, other: RevisionId) -> bool {
        let (own, size) = (
            self.memory_in_use(revision),
            self.pool.of(other).memory_of(1),
        );
        let is_rival = self.revisions[revision].tenant != self.revisions[other].tenant;
        (own > 0 && self.memory_in_use(other) + size <= own)
            || (is_rival
                && self.unused_memory() < self.room_needed(other)
                && self.is_starved(other))
    }

    fn room_needed(&self, revision: RevisionId) -> u128 {
        self.pool.of(revision).memory_of(1) + self.reserve(revision)
    }

    /// In whole sandboxes, so that a small pool can be filled. A revision's first leaves only half,
    /// so that one revision does not shut out the rest of its tenant.
    fn reserve(&self, revision: RevisionId) -> u128 {
        let own_pool = self.pool.of(revision);
        let size = own_pool.memory_of(1);
        let in_use = self.memory_in_use(revision) / size.max(1) + 1;
        let spares = match self.adaptive.turns.tenant_count() {
            1 => in_use / IN_USE_PER_SPARE_ALONE,
            _ => (in_use + IN_USE_PER_SPARE / 2) / IN_USE_PER_SPARE,
        };
        let is_first = own_pool.live == own_pool.idle();
        size * if is_first { spares / 2 } else { spares }
    }
}
