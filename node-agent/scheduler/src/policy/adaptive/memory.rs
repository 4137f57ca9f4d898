//! Who gets memory when the pool is full.

use std::collections::BTreeSet;

use super::proposal::{Proposal, Step};
use crate::node::chains::headroom::Begins;
use crate::node::queue::{Call, Stage};
use crate::node::revisions::Image;
use crate::node::{Listener, Node};
use crate::{CallKey, Nanos, RevisionId, SECOND, SandboxId, StopCause};

/// A sandbox that was used this recently is kept from those who have plenty.
const IN_USE: Nanos = 60 * SECOND;

/// A call whose turn has come, and which waits for memory for its revision's first sandbox. It has
/// the first right to memory that comes free.
#[derive(Debug, Default)]
pub(super) struct MemoryWait {
    waiter: Option<(CallKey, RevisionId)>,
    /// The revisions that have no entry until it is served.
    held_back: BTreeSet<RevisionId>,
}

impl MemoryWait {
    /// That of the call that waits, if one does.
    pub(super) fn revision(&self) -> Option<RevisionId> {
        self.waiter.map(|(_, revision)| revision)
    }

    /// A call that waited before is held back.
    pub(super) fn begin(&mut self, call: CallKey, revision: RevisionId) {
        let passed = self.waiter.replace((call, revision));
        self.held_back.extend(passed.map(|(_, it)| it));
    }

    pub(super) fn hold_back(&mut self, revision: RevisionId) {
        self.held_back.insert(revision);
    }

    pub(super) fn take(&mut self) -> Option<(CallKey, RevisionId)> {
        self.waiter.take()
    }

    /// Follows `take`. Unless a call waits again, the revisions that waited get new entries.
    pub(super) fn release(&mut self, node: &mut Node, taken: RevisionId) {
        if self.waiter.is_none() {
            for revision in std::mem::take(&mut self.held_back)
                .into_iter()
                .chain([taken])
            {
                if node.revisions.is_active(revision) {
                    node.queue.touch(revision);
                }
            }
        }
    }

    /// Until the waiting call is overdue, those that soon give their sandboxes back may pass it.
    /// Those whose sandboxes it could not have always may. So may a tenant with less memory in
    /// use, unless the call is starved, or is a child, whose tenant can free none meanwhile.
    pub(super) fn lets_pass(&self, node: &Node, proposal: &Proposal) -> bool {
        let Some(waiter) = self.waiter.map(|(call, _)| &node.queue[call]) else {
            return true;
        };
        let budget = node.budget();
        let has_less =
            budget.tenant_in_use(proposal.revision) < budget.tenant_in_use(waiter.revision);
        match proposal.step {
            _ if has_less && waiter.parent().is_none() && !budget.is_starved(waiter.revision) => {
                true
            }
            Step::Resume(_) | Step::Divert(_) => true,
            Step::Start(_) => false,
            Step::Run(_, sandbox) => {
                let is_brief = proposal.estimate.time < node.cold_start(waiter.revision);
                (is_brief && node.now - waiter.since <= node.config.overdue_after())
                    || is_guarded(node, sandbox, waiter.revision)
            }
        }
    }
}

/// Whether room in the pool is still all that the call lacks for its revision's first sandbox.
pub(super) fn is_all_it_lacks(node: &Node, id: CallKey, revision: RevisionId) -> bool {
    let is_ranked = |call: &Call| (call.revision, call.stage) == (revision, Stage::Ranked);
    node.queue.get(id).is_some_and(is_ranked)
        && node.pool.of(revision).live == 0
        && node.revisions[revision].image == Image::Present
        && !node.needs_no_core(revision)
        && node.budget().can_fit_tenant(revision)
        && (node.queue[id].parent().is_some() || !node.budget().exceeds_share(revision))
        && !node.pool.is_at_max(revision)
        && node.headroom().allows(id, Begins::Alone)
}

/// Whether its tenant's limit or fair share keeps a queued call from beginning.
pub(super) fn is_over_budget(node: &Node, proposal: &Proposal) -> bool {
    let (budget, revision) = (node.budget(), proposal.revision);
    let plans = proposal.is_start() && node.pool.of(revision).warm_ups.len() == 0;
    (plans && !budget.can_fit_tenant(revision)) || budget.exceeds_share(revision)
}

/// The rest of a tenant that must yield memory passes a revision that has a sandbox in use already.
pub(super) fn may_not_grow(node: &Node, revision: RevisionId) -> bool {
    let own = node.pool.of(revision);
    own.live > own.idle() && node.budget().must_yield(revision)
}

/// A revision with a sandbox for each core leaves another its last, if that is in use.
pub(super) fn can_grow(node: &mut Node, revision: RevisionId) -> bool {
    if node.budget().fits_freely(revision) {
        return true;
    }
    if !node.budget().can_fit_tenant(revision) || !can_make_room(node, revision) {
        return false;
    }
    node.pool.rank_victims();
    let own = node.pool.of(revision);
    let takes_any = node.budget().fits_tenant(revision, 0);
    let would_go = |&it: &SandboxId| takes_any || node.pool[it].tenant == own.tenant;
    own.live < node.config.cores
        || victims(node, revision)
            .find(would_go)
            .is_some_and(|victim| {
                let other = node.pool.of(node.pool[victim].revision);
                other.live > other.spec.min_warm.max(is_in_use(node, victim).into())
            })
}

/// Evicts what it takes for one more sandbox to fit, unless that cannot be done.
pub(super) fn make_room(policy: &mut dyn Listener, node: &mut Node, revision: RevisionId) -> bool {
    if !can_make_room(node, revision) {
        return false;
    }
    let own = node.pool.of(revision);
    node.evict_within(policy, own.tenant, own.spec.memory);
    while !node.budget().fits_pool(revision, 0) {
        node.pool.rank_victims();
        let Some(victim) = victims(node, revision).next() else {
            break;
        };
        node.stop_for(policy, victim, StopCause::PoolFull);
    }
    true
}

fn can_make_room(node: &mut Node, revision: RevisionId) -> bool {
    if node.budget().fits_pool(revision, 0) {
        return true;
    }
    if !node.budget().can_fit_pool(revision) {
        return false;
    }
    node.pool.rank_victims();
    let mut freed = 0;
    victims(node, revision).any(|victim| {
        freed += node.pool.of(node.pool[victim].revision).idle_memory();
        node.budget().fits_pool(revision, freed)
    })
}

fn victims(node: &Node, revision: RevisionId) -> impl Iterator<Item = SandboxId> {
    (node.pool.victims()).filter(move |&victim| !is_guarded(node, victim, revision))
}

/// A tenant that has plenty takes nothing in use from one that has no more. It can make the room
/// from its own sandboxes, as their calls end.
fn is_guarded(node: &Node, victim: SandboxId, revision: RevisionId) -> bool {
    let (taker, holder) = (node.pool.of(revision), node.pool[victim].tenant);
    if holder == taker.tenant || !is_in_use(node, victim) {
        return false;
    }
    let [own, other] = [taker.tenant, holder].map(|it| node.pool.tenant_memory(it));
    own.sandboxes >= node.config.cores && own.committed >= other.committed.max(taker.memory_of(1))
}

fn is_in_use(node: &Node, sandbox: SandboxId) -> bool {
    node.now - node.pool[sandbox].idle_since < IN_USE
}
