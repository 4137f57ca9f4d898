//! Finds children that only the end of a waiting parent could make room for.
//!
//! Headroom rules that out for chains like those that have been seen. This is for the others.

use std::collections::{BTreeMap, BTreeSet};

use crate::node::queue::Stage;
use crate::scheduler::Scheduler;
use crate::{CallId, ChainLimit, Refusal, RevisionId, SandboxId};

/// For each revision, what is held by calls that wait for some children.
#[derive(Default)]
struct Stuck(BTreeMap<RevisionId, Holding>);

#[derive(Default)]
struct Holding {
    sandboxes: BTreeSet<SandboxId>,
    calls: u128,
    /// The places in those sandboxes that other calls hold, or could take.
    spare_slots: usize,
}

impl Scheduler {
    pub(super) fn limit_on_lone_chain(
        &self,
        parent: CallId,
        revision: RevisionId,
    ) -> Option<ChainLimit> {
        let stuck = self.stuck([Some(parent)], |_| false);
        self.limit_on(&stuck, revision, |_| 0)
    }

    /// Takes one step to free the children that would otherwise wait for ever, if there are any.
    pub(super) fn break_deadlock(&mut self, mut children: Vec<CallId>) -> bool {
        // A revision that makes no calls frees its sandboxes by itself.
        children.retain(|&it| {
            self.queue.get(it).is_some_and(|call| {
                call.stage.is_queued()
                    && (self.revisions[call.revision].habits.has_called
                        || !self.is_sure_of_a_sandbox(call.revision))
            })
        });
        if children.is_empty() {
            return false;
        }
        if self.deadlocked(children.clone(), true).is_empty() {
            return false;
        }
        let children = self.deadlocked(children, false);
        if children.is_empty() {
            return self.drop_overdrawn_plans();
        }
        let stuck = self.stuck_for(&children, false);
        let limit = |child: CallId| self.limit_on(&stuck, self.queue[child].revision, |_| 0);
        let age = |&child: &CallId| {
            self.queue
                .chain(Some(child))
                .last()
                .map(|(_, root)| root.serial())
        };
        let fitting = children.iter().copied().filter(|&it| limit(it).is_none());
        if let Some(oldest) = fitting.min_by_key(age) {
            self.queue.kin_mut(oldest).is_excused = true;
        } else if let Some(newest) = children.iter().copied().max_by_key(age)
            && let Some(limit) = limit(newest)
        {
            self.refuse(newest, Refusal::ChainBlocked(limit));
        }
        true
    }

    /// Those that are left once every child that could begin is taken to finish, with its chain.
    fn deadlocked(&self, mut children: Vec<CallId>, counts_plans: bool) -> Vec<CallId> {
        loop {
            let (stuck, before) = (self.stuck_for(&children, counts_plans), children.len());
            children.retain(|&child| {
                let call = &self.queue[child];
                let need = |limit| match call.kin.is_excused {
                    true => 0,
                    false => self.need_below(limit, call.revision, call.parent()),
                };
                self.limit_on(&stuck, call.revision, need).is_some()
            });
            if children.is_empty() || children.len() == before {
                return children;
            }
        }
    }

    /// A prewarm that waits for memory keeps what it has, and comes before any child.
    fn stuck_for(&self, children: &[CallId], counts_plans: bool) -> Stuck {
        let parents = children.iter().map(|&it| self.queue[it].parent());
        let mut stuck = self.stuck(parents, |it| self.is_closing(it));
        for planned in self.overdrawn_plans().filter(|_| counts_plans) {
            let revision = self.pool[planned].revision;
            let sandboxes = &mut stuck.0.entry(revision).or_default().sandboxes;
            sandboxes.extend(self.pool.unused(revision));
        }
        stuck
    }

    fn stuck(
        &self,
        parents: impl IntoIterator<Item = Option<CallId>>,
        is_closed: impl Fn(SandboxId) -> bool,
    ) -> Stuck {
        let (mut stuck, mut seen) = (Stuck::default(), BTreeSet::new());
        for (id, call) in parents.into_iter().flat_map(|it| self.queue.chain(it)) {
            let Some(sandbox) = self.sandbox_of(id).filter(|_| seen.insert(id)) else {
                continue;
            };
            let holding = stuck.0.entry(call.revision).or_default();
            let is_new = holding.sandboxes.insert(sandbox);
            holding.calls += 1;
            if !is_closed(sandbox) {
                let slots = usize::from(is_new) * self.slots(call.revision);
                holding.spare_slots = (holding.spare_slots + slots).saturating_sub(1);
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
        let own = stuck.0.get(&revision);
        let joins = own.is_some_and(|it| it.spare_slots > 0);
        ChainLimit::ALL.into_iter().find(|&limit| {
            let held = stuck.0.iter().map(|(&it, holding)| {
                holding.sandboxes.len() as u128 * self.weight(limit, it, revision)
            });
            let (held, need, capacity) = (
                held.sum::<u128>(),
                need(limit),
                self.capacity(limit, revision),
            );
            if limit == ChainLimit::MaxSandboxes {
                let is_at_max = own.is_some() && held * self.slots(revision) as u128 >= capacity;
                return (is_at_max && !joins)
                    || (need > 0 && own.map_or(0, |it| it.calls) + 1 + need > capacity);
            }
            match joins {
                true => need > 0 && held + need > capacity,
                false => held + self.weight(limit, revision, revision) + need > capacity,
            }
        })
    }

    /// Says whether a child was waiting for a sandbox that may need its parent's memory.
    pub(in crate::scheduler) fn free_cold_children(&mut self) -> bool {
        let has_child = |planned: SandboxId| {
            let mut cold = self
                .queue
                .newest_first(self.pool[planned].revision, Stage::Cold);
            cold.any(|it| self.queue[it].parent().is_some())
        };
        let is_stuck = self.overdrawn_plans().any(has_child);
        is_stuck && self.drop_overdrawn_plans()
    }

    fn is_sure_of_a_sandbox(&self, revision: RevisionId) -> bool {
        let own = |&it: &SandboxId| self.pool[it].revision == revision;
        self.pool.of(revision).live > self.overdrawn_plans().filter(own).count()
    }

    /// The planned sandboxes that may have to wait for busy ones to stop.
    fn overdrawn_plans(&self) -> impl Iterator<Item = SandboxId> {
        self.pool.planned().filter(|&it| {
            self.pool.memory().committed > self.config.memory_pool.into()
                || self.pool.memory_of(self.pool[it].tenant).committed
                    > self.config.tenant_memory.into()
        })
    }

    fn drop_overdrawn_plans(&mut self) -> bool {
        let planned: Vec<_> = self.overdrawn_plans().collect();
        for &sandbox in &planned {
            let revision = self.pool[sandbox].revision;
            self.end_prewarm(revision);
            self.discard(sandbox);
            self.requeue_stranded(revision);
        }
        !planned.is_empty()
    }
}
