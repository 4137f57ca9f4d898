//! Keeps parents from taking the room that their children need.
//!
//! A call that may make calls begins only if all such calls, with it, leave room for the largest
//! chain that has been seen below it. The latest of them to begin can then always finish, as every
//! other call gives its room back by itself.

use crate::node::queue::Stage;
use crate::scheduler::Scheduler;
use crate::{CallId, ChainLimit, Refusal, RevisionId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::scheduler) enum Entry {
    /// It takes a sandbox.
    Alone,
    /// It takes a place in one that is busy already.
    Joins,
}

impl Scheduler {
    /// Notes that `parent` calls `revision`, unless that chain could never run.
    pub(in crate::scheduler) fn learn_chain(
        &mut self,
        parent: CallId,
        revision: RevisionId,
    ) -> Option<Refusal> {
        if let Some(limit) = self.limit_on_lone_chain(parent, revision) {
            return Some(Refusal::ChainTooLarge(limit));
        }
        let above = self
            .queue
            .chain(Some(parent))
            .map(|(_, call)| call.revision);
        let chain: Vec<_> = [revision].into_iter().chain(above).collect();
        for (height, &caller) in chain.iter().enumerate().skip(1) {
            let needs = ChainLimit::ALL.map(|limit| {
                let below = chain[..height].iter();
                below.map(|&it| self.weight(limit, it, caller)).sum()
            });
            self.revisions[caller].habits.learn(self.now, needs);
            self.chains.callers.insert(caller);
        }
        None
    }

    pub(in crate::scheduler) fn watch_if_caller(&mut self, revision: RevisionId) {
        if self.revisions[revision].habits.may_call() {
            self.chains.callers.insert(revision);
        }
    }

    pub(in crate::scheduler) fn forget_quiet_callers(&mut self) {
        let (revisions, pool, queue) = (&self.revisions, &self.pool, &self.queue);
        self.chains.callers.retain(|&revision| {
            revisions
                .get(revision)
                .is_some_and(|it| it.habits.may_call())
                && (pool.of(revision).busy() > 0
                    || Stage::WAITING
                        .iter()
                        .any(|&it| queue.count(revision, it) > 0))
        });
    }

    /// Whether any call to the revision may take a sandbox, whatever its place in a chain.
    pub(in crate::scheduler) fn has_headroom_for(&self, revision: RevisionId) -> bool {
        let record = &self.revisions[revision];
        // Parents that cannot be paused might all turn to computing, so they must stay few.
        let is_crowding = || {
            self.is_adaptive()
                && self.adaptive.seats.is_overrun_by_lodgers()
                && self.pool.of(revision).busy() > 0
        };
        !record.habits.may_call()
            || (self.has_headroom(revision, None, Entry::Alone)
                && (record.pausable || !record.habits.has_called || !is_crowding()))
    }

    pub(in crate::scheduler) fn leaves_headroom(&self, id: CallId, entry: Entry) -> bool {
        let call = &self.queue[id];
        let habits = &self.revisions[call.revision].habits;
        // Unless it calls itself, its chain needs no more than those of the calls that it joins.
        let is_covered =
            entry == Entry::Joins && habits.need(self.now, ChainLimit::MaxSandboxes) == 0;
        !habits.may_call()
            || call.kin.is_excused
            || is_covered
            || self.has_headroom(call.revision, call.parent(), entry)
    }

    /// Whether the tenant's sandboxes that no parent holds are too few to make room for one more.
    pub(in crate::scheduler) fn callers_fill_tenant(&self, revision: RevisionId) -> bool {
        let own_pool = self.pool.of(revision);
        let held = self.held_by_callers(ChainLimit::TenantMemory, revision);
        held + own_pool.memory_of(1) > self.pool.memory_of(own_pool.tenant).committed
    }

    fn has_headroom(&self, revision: RevisionId, parent: Option<CallId>, entry: Entry) -> bool {
        ChainLimit::ALL.into_iter().all(|limit| {
            let need = self.need_below(limit, revision, parent);
            let takes = entry == Entry::Alone || limit == ChainLimit::MaxSandboxes;
            let own = u128::from(takes) * self.weight(limit, revision, revision);
            need == 0
                || self.held_by_callers(limit, revision) + own + need
                    <= self.capacity(limit, revision)
        })
    }

    /// What a call must leave of a limit: no more than is left of what each call above it needs.
    pub(super) fn need_below(
        &self,
        limit: ChainLimit,
        revision: RevisionId,
        parent: Option<CallId>,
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

    /// On trial, a revision gets its first sandbox freely, and more while half of each limit is left.
    fn own_need(&self, limit: ChainLimit, revision: RevisionId) -> u128 {
        let (habits, capacity) = (
            &self.revisions[revision].habits,
            self.capacity(limit, revision),
        );
        let is_wary = habits.is_on_trial()
            && self.sandboxes_taken(revision) > 0
            && (limit != ChainLimit::MaxSandboxes || self.slots(revision) == 1);
        let need = habits
            .need(self.now, limit)
            .max(if is_wary { capacity.div_ceil(2) } else { 0 });
        need.min(capacity.saturating_sub(self.weight(limit, revision, revision)))
    }

    fn held_by_callers(&self, limit: ChainLimit, revision: RevisionId) -> u128 {
        if limit == ChainLimit::MaxSandboxes {
            return (self.sandboxes_taken(revision) + self.sharing.extra_calls(revision)) as u128;
        }
        let is_caller = |it: &&RevisionId| {
            self.revisions
                .get(**it)
                .is_some_and(|it| it.habits.may_call())
        };
        let callers = self.chains.callers.iter().filter(is_caller);
        let held =
            callers.map(|&it| self.sandboxes_taken(it) as u128 * self.weight(limit, it, revision));
        held.sum()
    }

    fn sandboxes_taken(&self, revision: RevisionId) -> usize {
        self.pool.of(revision).busy() + self.queue.count(revision, Stage::Cold)
    }

    /// In bytes, or for `MaxSandboxes` in calls.
    pub(super) fn capacity(&self, limit: ChainLimit, revision: RevisionId) -> u128 {
        match limit {
            ChainLimit::MemoryPool => self.config.memory_pool.into(),
            ChainLimit::TenantMemory => self.config.tenant_memory.into(),
            ChainLimit::MaxSandboxes => {
                let most = self.pool.of(revision).spec.max_sandboxes;
                most.unwrap_or(usize::MAX).max(1) as u128 * self.slots(revision) as u128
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
}
