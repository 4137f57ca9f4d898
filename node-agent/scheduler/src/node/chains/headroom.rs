//! Keeps parents from taking the room that their children need.
//!
//! A call that may make calls begins only if all such calls, with it, leave room for the largest
//! chain that has been seen below it. The latest of them to begin can then always finish, as every
//! other call gives its room back by itself.

use super::callers::{Callers, Needs};
use crate::node::concurrency::Concurrent;
use crate::node::pool::Pool;
use crate::node::queue::{Queue, Stage};
use crate::{CallKey, ChainLimit, Config, Nanos, RevisionId};

/// How a call would begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Begins {
    /// In a sandbox of its own.
    Alone,
    /// In one that is busy already.
    ByJoining,
}

pub(crate) struct Headroom<'a> {
    pub(in crate::node) now: Nanos,
    pub(in crate::node) config: &'a Config,
    pub(in crate::node) pool: &'a Pool,
    pub(in crate::node) queue: &'a Queue,
    pub(in crate::node) callers: &'a Callers,
    pub(in crate::node) concurrent: &'a Concurrent,
}

impl Headroom<'_> {
    /// Whether any call to the revision may take a sandbox, wherever it is in a chain.
    pub(crate) fn allows_any(&self, revision: RevisionId) -> bool {
        !self.callers.may_call(revision) || self.is_left(revision, None, Begins::Alone)
    }

    pub(crate) fn allows(&self, id: CallKey, begins: Begins) -> bool {
        let call = &self.queue[id];
        // Unless it calls itself, its chain needs no more than those of the calls that it joins.
        let is_covered = || {
            begins == Begins::ByJoining
                && (self.callers).need(self.now, call.revision, ChainLimit::MaxSandboxes) == 0
        };
        !self.callers.may_call(call.revision)
            || call.needs_no_headroom
            || is_covered()
            || self.is_left(call.revision, call.parent(), begins)
    }

    /// Whether the tenant's sandboxes that no parent holds are too few to make room for one more.
    pub(crate) fn callers_fill_tenant(&self, revision: RevisionId) -> bool {
        let own = self.pool.of(revision);
        let held = self.held_by_callers(ChainLimit::TenantMemory, revision);
        held + own.memory_of(1) > self.pool.tenant_memory(own.tenant).committed
    }

    /// What `parent` and each call above it have below them, once `parent` calls `revision`.
    pub(crate) fn needs_above(
        &self,
        parent: CallKey,
        revision: RevisionId,
    ) -> Vec<(RevisionId, Needs)> {
        let above = self.queue.chain(Some(parent)).map(|(_, it)| it.revision);
        let chain: Vec<_> = [revision].into_iter().chain(above).collect();
        let needs = |height: usize| {
            let (below, caller) = (&chain[..height], chain[height]);
            let need = |limit| below.iter().map(|&it| self.weight(limit, it, caller)).sum();
            (caller, ChainLimit::ALL.map(need))
        };
        (1..chain.len()).map(needs).collect()
    }

    /// What a call must leave of a limit: no more than is left of what each call above it needs.
    pub(super) fn need_below(
        &self,
        limit: ChainLimit,
        revision: RevisionId,
        parent: Option<CallKey>,
    ) -> u128 {
        let mut need = self.own_need(limit, revision);
        let mut between = self.weight(limit, revision, revision);
        for (_, above) in self.queue.chain(parent) {
            let weight = self.weight(limit, above.revision, revision);
            if weight > 0 {
                need = need.min(self.own_need(limit, above.revision).saturating_sub(between));
            }
            between += weight;
        }
        need
    }

    /// In bytes, or for `MaxSandboxes` in calls.
    pub(super) fn capacity(&self, limit: ChainLimit, revision: RevisionId) -> u128 {
        match limit {
            ChainLimit::MemoryPool => self.config.memory_pool.into(),
            ChainLimit::TenantMemory => self.config.tenant_memory.into(),
            ChainLimit::MaxSandboxes => {
                let most = self.pool.of(revision).spec.max_sandboxes;
                most.unwrap_or(usize::MAX).max(1) as u128 * self.concurrency(revision) as u128
            }
        }
    }

    /// What a call to `taker` takes of the limit as it binds `revision`.
    pub(super) fn weight(
        &self,
        limit: ChainLimit,
        taker: RevisionId,
        revision: RevisionId,
    ) -> u128 {
        let [taker, own] = [taker, revision].map(|it| self.pool.of(it));
        match limit {
            ChainLimit::MemoryPool => taker.memory_of(1),
            ChainLimit::TenantMemory => taker.memory_of((taker.tenant == own.tenant).into()),
            ChainLimit::MaxSandboxes => (taker.spec.name == own.spec.name).into(),
        }
    }

    pub(super) fn concurrency(&self, revision: RevisionId) -> usize {
        self.config.concurrency(&self.pool.of(revision).spec)
    }

    fn is_left(&self, revision: RevisionId, parent: Option<CallKey>, begins: Begins) -> bool {
        ChainLimit::ALL.into_iter().all(|limit| {
            let need = self.need_below(limit, revision, parent);
            let takes = begins == Begins::Alone || limit == ChainLimit::MaxSandboxes;
            let own = u128::from(takes) * self.weight(limit, revision, revision);
            need == 0
                || self.held_by_callers(limit, revision) + own + need
                    <= self.capacity(limit, revision)
        })
    }

    /// On trial, a revision gets its first sandbox freely, and more while half of each limit is left.
    fn own_need(&self, limit: ChainLimit, revision: RevisionId) -> u128 {
        let capacity = self.capacity(limit, revision);
        let is_wary = self.callers.is_on_trial(revision)
            && self.sandboxes_taken(revision) > 0
            && (limit != ChainLimit::MaxSandboxes || self.concurrency(revision) == 1);
        let least = if is_wary { capacity.div_ceil(2) } else { 0 };
        let need = self.callers.need(self.now, revision, limit).max(least);
        need.min(capacity.saturating_sub(self.weight(limit, revision, revision)))
    }

    fn held_by_callers(&self, limit: ChainLimit, revision: RevisionId) -> u128 {
        if limit == ChainLimit::MaxSandboxes {
            let calls = self.sandboxes_taken(revision) + self.concurrent.extra_calls(revision);
            return calls as u128;
        }
        let held = |it| self.sandboxes_taken(it) as u128 * self.weight(limit, it, revision);
        self.callers.present().map(held).sum()
    }

    fn sandboxes_taken(&self, revision: RevisionId) -> usize {
        self.pool.of(revision).busy() + self.queue.count(revision, Stage::Cold)
    }
}
