//! Finds children that only the end of a waiting parent could make room for.
//!
//! Headroom rules that out for chains like those that have been seen. This is for the others.

use std::collections::{BTreeMap, BTreeSet};

use super::headroom::Headroom;
use crate::node::queue::Stage;
use crate::{CallKey, ChainLimit, RevisionId, SandboxId};

pub(crate) struct Deadlocks<'a>(pub(in crate::node) Headroom<'a>);

/// One step that frees children that would otherwise wait for ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Remedy {
    /// Give up the planned sandboxes that wait for memory.
    DropPlans,
    WaiveHeadroom(CallKey),
    Refuse(CallKey, ChainLimit),
}

/// For each revision, what is held by calls that wait for some children.
type Stuck = BTreeMap<RevisionId, Held>;

#[derive(Default)]
struct Held {
    sandboxes: BTreeSet<SandboxId>,
    calls: u128,
    /// How many other calls those sandboxes hold, or could take.
    spare_slots: usize,
}

/// Whether the memory of planned sandboxes that wait for it counts as stuck.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Plans {
    Kept,
    Dropped,
}

impl Deadlocks<'_> {
    /// The limit that `parent`'s chain would exceed by calling `revision`, even on an empty node.
    pub(crate) fn limit_on_lone_chain(
        &self,
        parent: CallKey,
        revision: RevisionId,
    ) -> Option<ChainLimit> {
        let stuck = self.stuck([Some(parent)], |_| false);
        self.limit_on(&stuck, revision, |_| 0)
    }

    /// `None` if these children, which lack sandboxes, need only wait.
    pub(crate) fn remedy(&self, mut children: Vec<CallKey>) -> Option<Remedy> {
        let Headroom { queue, callers, .. } = self.0;
        // A revision that makes no calls frees its sandboxes by itself.
        let may_be_stuck = |it| callers.has_called(it) || !self.is_sure_of_a_sandbox(it);
        children.retain(|&it| queue.is_queued(it) && may_be_stuck(queue[it].revision));
        if children.is_empty() || self.deadlocked(children.clone(), Plans::Kept).is_empty() {
            return None;
        }
        let children = self.deadlocked(children, Plans::Dropped);
        if children.is_empty() {
            return self.overdrawn_plans().next().map(|_| Remedy::DropPlans);
        }
        let stuck = self.stuck_for(&children, Plans::Dropped);
        let limit = |child: CallKey| self.limit_on(&stuck, queue[child].revision, |_| 0);
        let age = |&child: &CallKey| queue.chain(Some(child)).last().map(|(_, root)| root.serial);
        let fitting = children.iter().copied().filter(|&it| limit(it).is_none());
        if let Some(oldest) = fitting.min_by_key(age) {
            return Some(Remedy::WaiveHeadroom(oldest));
        }
        let newest = children.iter().copied().max_by_key(age)?;
        Some(Remedy::Refuse(newest, limit(newest)?))
    }

    /// Whether a child waits for a planned sandbox that may need its parent's memory.
    pub(crate) fn has_stuck_plan(&self) -> bool {
        let Headroom { queue, pool, .. } = self.0;
        self.overdrawn_plans().any(|planned| {
            let mut cold = queue.in_stage(pool[planned].revision, Stage::Cold);
            cold.any(|it| queue[it].parent().is_some())
        })
    }

    /// The planned sandboxes that may have to wait for busy ones to stop.
    pub(crate) fn overdrawn_plans(&self) -> impl Iterator<Item = SandboxId> {
        let Headroom { config, pool, .. } = self.0;
        pool.planned().filter(|&it| {
            pool.memory().committed > config.memory_pool.into()
                || pool.tenant_memory(pool[it].tenant).committed > config.tenant_memory.into()
        })
    }

    /// Those that are left once every child that could begin is taken to finish, with its chain.
    fn deadlocked(&self, mut children: Vec<CallKey>, plans: Plans) -> Vec<CallKey> {
        loop {
            let (stuck, before) = (self.stuck_for(&children, plans), children.len());
            children.retain(|&child| {
                let call = &self.0.queue[child];
                let need = |limit| match call.needs_no_headroom {
                    true => 0,
                    false => self.0.need_below(limit, call.revision, call.parent()),
                };
                self.limit_on(&stuck, call.revision, need).is_some()
            });
            if children.is_empty() || children.len() == before {
                return children;
            }
        }
    }

    /// A prewarm that waits for memory keeps what it has, and comes before any child.
    fn stuck_for(&self, children: &[CallKey], plans: Plans) -> Stuck {
        let Headroom {
            queue,
            pool,
            concurrent,
            ..
        } = self.0;
        let parents = children.iter().map(|&it| queue[it].parent());
        let mut stuck = self.stuck(parents, |it| concurrent.is_closing(pool, it));
        for planned in self.overdrawn_plans().filter(|_| plans == Plans::Kept) {
            let revision = pool[planned].revision;
            (stuck.entry(revision).or_default().sandboxes).extend(pool.unused(revision));
        }
        stuck
    }

    fn stuck(
        &self,
        parents: impl IntoIterator<Item = Option<CallKey>>,
        is_closed: impl Fn(SandboxId) -> bool,
    ) -> Stuck {
        let (mut stuck, mut seen) = (Stuck::new(), BTreeSet::new());
        for (id, call) in parents.into_iter().flat_map(|it| self.0.queue.chain(it)) {
            let Some(sandbox) = self.0.queue.sandbox_of(id).filter(|_| seen.insert(id)) else {
                continue;
            };
            let held = stuck.entry(call.revision).or_default();
            let is_new = held.sandboxes.insert(sandbox);
            held.calls += 1;
            if !is_closed(sandbox) {
                let slots = usize::from(is_new) * self.0.concurrency(call.revision);
                held.spare_slots = (held.spare_slots + slots).saturating_sub(1);
            }
        }
        stuck
    }

    /// The limit that would keep a call from beginning, and leaving its `need`, once all that is
    /// not stuck had ended.
    fn limit_on(
        &self,
        stuck: &Stuck,
        revision: RevisionId,
        need: impl Fn(ChainLimit) -> u128,
    ) -> Option<ChainLimit> {
        let own = stuck.get(&revision);
        let joins = own.is_some_and(|it| it.spare_slots > 0);
        ChainLimit::ALL.into_iter().find(|&limit| {
            let weight = |taker| self.0.weight(limit, taker, revision);
            let held = (stuck.iter()).map(|(&it, held)| held.sandboxes.len() as u128 * weight(it));
            let (held, need) = (held.sum::<u128>(), need(limit));
            let capacity = self.0.capacity(limit, revision);
            if limit == ChainLimit::MaxSandboxes {
                let slots = held * self.0.concurrency(revision) as u128;
                return (own.is_some() && slots >= capacity && !joins)
                    || (need > 0 && own.map_or(0, |it| it.calls) + 1 + need > capacity);
            }
            match joins {
                true => need > 0 && held + need > capacity,
                false => held + weight(revision) + need > capacity,
            }
        })
    }

    fn is_sure_of_a_sandbox(&self, revision: RevisionId) -> bool {
        let own = |&it: &SandboxId| self.0.pool[it].revision == revision;
        self.0.pool.of(revision).live > self.overdrawn_plans().filter(own).count()
    }
}
