//! Shares the pool among tenants, with no limit set.
//!
//! A running call cannot be made to give its sandbox up, so some memory must stay unused for those
//! that have yet to ask. A call therefore begins only if it leaves a reserve, in proportion to what
//! its tenant has in use, and room for any waiting tenant that has less. Idle sandboxes count as
//! unused, since they can be evicted. A child is exempt, as its parent holds memory until it ends.

use std::collections::BTreeMap;

use crate::adaptive::turns::TenantId;
use crate::queue::Stage;
use crate::scheduler::Scheduler;
use crate::{CallId, RevisionId};

/// A tenant leaves one sandbox's room for this many in use, to the nearest whole number.
const IN_USE_PER_SPARE: u128 = 8;
/// The same, rounded down, while no other tenant has a function on the node.
const IN_USE_PER_SPARE_ALONE: u128 = 16;

/// For each tenant that waits for memory, the function that does.
#[derive(Debug, Default)]
pub(in crate::scheduler) struct Waiting(BTreeMap<TenantId, RevisionId>);

impl Waiting {
    pub(in crate::scheduler) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Scheduler {
    /// Whether one more of the function's sandboxes in use would take what is left for others.
    pub(in crate::scheduler) fn exceeds_share(&self, function: RevisionId) -> bool {
        let left = self.memory_to_leave(function);
        left > 0 && !self.leaves_unused(function, left)
    }

    /// Whether its calls must wait for memory, and let other tenants' pass meanwhile.
    pub(in crate::scheduler) fn yields_memory(&self, function: RevisionId) -> bool {
        let has_rivals = self.adaptive.turns.tenant_count() > 1;
        self.exceeds_share(function)
            || (has_rivals && self.memory_in_use(function) > 0 && !self.leaves_unused(function, 0))
    }

    /// Tenants that have more leave it room from now on, while it has calls queued.
    pub(in crate::scheduler) fn wait_for_memory(&mut self, function: RevisionId) {
        (self.limits.waiting.0).insert(self.functions[function].tenant, function);
    }

    /// Any tenant's event may have made room for those that wait.
    pub(in crate::scheduler) fn recall_waiting(&mut self) {
        self.limits.waiting.0.retain(|&tenant, &mut function| {
            self.queue.recall(tenant);
            self.functions.contains_key(function) && self.queue.count(function, Stage::Ranked) > 0
        });
    }

    /// That of the function's tenant.
    pub(in crate::scheduler) fn memory_in_use(&self, function: RevisionId) -> u128 {
        self.pool.holding(self.pool.stock(function).tenant).in_use()
    }

    /// Whether one more sandbox would eat into the reserve.
    pub(in crate::scheduler) fn needs_reserve(&self, function: RevisionId) -> bool {
        self.reserve(function) > 0 && self.unused_memory() < self.room_needed(function)
    }

    /// Whether it has an overdue call and no sandbox in use, and would get one once other tenants'
    /// calls ended. They then begin no more until it fits, or small calls could pass it for ever.
    pub(in crate::scheduler) fn is_starved(&self, function: RevisionId) -> bool {
        let stock = self.pool.stock(function);
        let is_overdue = |call: CallId| self.now - self.queue[call].since > self.patience();
        (self.queue.first(function, Stage::Ranked)).is_some_and(is_overdue)
            && stock.live == stock.idle()
            && self.memory_in_use(function) + self.room_needed(function)
                <= self.config.memory_pool.into()
            && self.can_fit_tenant(function)
            && (self.is_adaptive() || self.may_take_lane(function))
    }

    fn leaves_unused(&self, function: RevisionId, left: u128) -> bool {
        let stock = self.pool.stock(function);
        let is_counted_already = match stock.idle() {
            0 => stock.warm_ups.len() > 0 || self.unclaimed_starts(function) > 0,
            _ => stock.is_reserved,
        };
        is_counted_already || self.unused_memory() >= stock.memory_of(1) + left
    }

    fn unused_memory(&self) -> u128 {
        u128::from(self.config.memory_pool).saturating_sub(self.pool.memory().in_use())
    }

    fn memory_to_leave(&self, function: RevisionId) -> u128 {
        let own = self.memory_in_use(function);
        let waiting = self.limits.waiting.0.values().copied();
        let owed =
            waiting.filter(|&other| self.is_active(other) && self.owes_room(function, other));
        // A starved function owes none, or it and those that it holds up would wait for each other.
        let owed = (owed.map(|other| self.room_needed(other)).max())
            .filter(|_| !self.is_starved(function));
        let reserve = if own == 0 { 0 } else { self.reserve(function) };
        reserve.max(owed.unwrap_or(0))
    }

    fn owes_room(&self, function: RevisionId, other: RevisionId) -> bool {
        let (own, size) = (
            self.memory_in_use(function),
            self.pool.stock(other).memory_of(1),
        );
        let is_rival = self.functions[function].tenant != self.functions[other].tenant;
        (own > 0 && self.memory_in_use(other) + size <= own)
            || (is_rival
                && self.unused_memory() < self.room_needed(other)
                && self.is_starved(other))
    }

    fn room_needed(&self, function: RevisionId) -> u128 {
        self.pool.stock(function).memory_of(1) + self.reserve(function)
    }

    /// In whole sandboxes, so that a small pool can be filled. A function's first leaves only half,
    /// so that one function does not shut out the rest of its tenant.
    fn reserve(&self, function: RevisionId) -> u128 {
        let stock = self.pool.stock(function);
        let size = stock.memory_of(1);
        let in_use = self.memory_in_use(function) / size.max(1) + 1;
        let spares = match self.adaptive.turns.tenant_count() {
            1 => in_use / IN_USE_PER_SPARE_ALONE,
            _ => (in_use + IN_USE_PER_SPARE / 2) / IN_USE_PER_SPARE,
        };
        let is_first = stock.live == stock.idle();
        size * if is_first { spares / 2 } else { spares }
    }
}
