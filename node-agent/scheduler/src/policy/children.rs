//! Serves the calls that running calls wait for.
//!
//! A child is queued as any call is. But whatever holds up the queue may be waiting for its parent,
//! so each parent's first child also has a way of its own to a sandbox, and to its parent's core.

use super::{Lacks, Policy, joins};
use crate::node::Node;
use crate::node::chains::deadlock::Remedy;
use crate::node::chains::headroom::Begins;
use crate::node::queue::Stage;
use crate::{CallKey, Refusal, RevisionId};

/// Serves the children of the revisions that `suits` picks, and says whether there were any.
pub(super) fn serve(
    policy: &mut dyn Policy,
    node: &mut Node,
    suits: fn(&Node, RevisionId) -> bool,
) -> bool {
    let mut served = false;
    node.child_lacks_memory = false;
    while node.queue.has_children() {
        let (mut lacking, mut from) = (Vec::new(), 0);
        while let Some((parent, call)) = node.queue.first_child_from(from) {
            let outcome = match suits(node, node.queue[call].revision) {
                true => serve_one(policy, node, call),
                false => Err(Lacks::Core),
            };
            from = parent + u64::from(outcome.is_err());
            served |= outcome.is_ok();
            node.child_lacks_memory |= outcome == Err(Lacks::Memory);
            if let Err(Lacks::Sandbox | Lacks::Memory) = outcome {
                lacking.push(call);
            }
        }
        match node.deadlocks().remedy(lacking) {
            None => break,
            Some(Remedy::DropPlans) => node.drop_overdrawn_plans(policy),
            Some(Remedy::WaiveHeadroom(call)) => node.queue.waive_headroom(call),
            Some(Remedy::Refuse(call, limit)) => {
                node.refuse(policy, call, Refusal::ChainBlocked(limit))
            }
        }
        (served, node.child_lacks_memory) = (true, false);
    }
    served
}

fn serve_one(policy: &mut dyn Policy, node: &mut Node, call: CallKey) -> Result<(), Lacks> {
    let revision = node.queue[call].revision;
    if node.queue[call].stage == Stage::Parked {
        return Err(Lacks::Start);
    }
    if node.headroom().allows(call, Begins::ByJoining) && joins::try_to_join(policy, node, call) {
        return Ok(());
    }
    borrow_core(policy, node, call)?;
    if node.awaits_own_sandbox(revision) || !node.headroom().allows(call, Begins::Alone) {
        return Err(Lacks::Sandbox);
    }
    let idle = node.pool.of(revision).warmest();
    if idle.is_none() && (node.needs_no_core(revision) || !node.prepare(revision)) {
        node.divert(policy, call);
        return Ok(());
    }
    policy.serve_child(node, call, idle)
}

/// Lets the call use its parent's core, unless a sibling is under way there.
fn borrow_core(policy: &dyn Policy, node: &mut Node, call: CallKey) -> Result<(), Lacks> {
    let revision = node.queue[call].revision;
    let Some((id, parent)) = node.queue.chain(node.queue[call].parent()).next() else {
        return (policy.may_serve_orphan(node, revision))
            .then_some(())
            .ok_or(Lacks::Core);
    };
    let borrower = parent.core_borrower.and_then(|it| node.queue.get(it));
    if borrower.is_none_or(|it| it.stage.is_queued()) {
        node.queue.set_core_borrower(id, call);
    } else if (node.config.strategy.pins() || !node.pool.may_take_grant(revision))
        && node.concurrency(parent.revision) == 1
    {
        return Err(Lacks::Core);
    }
    Ok(())
}
