//! Sends waiting calls to busy sandboxes that may serve more than one.

use super::Policy;
use crate::node::Node;
use crate::node::chains::headroom::Begins;
use crate::node::queue::Stage;
use crate::{CallKey, RevisionId, SandboxId};

/// Each revision's calls go oldest first, as far as its sandboxes have room.
pub(super) fn fill(policy: &mut dyn Policy, node: &mut Node) {
    let mut last = None;
    while let Some(revision) = node.concurrent.next_revision(last) {
        last = Some(revision);
        while let Some(call) =
            (Stage::WAITING.iter()).find_map(|&it| node.queue.first(revision, it))
            && (node.queue[call].stage == Stage::Cold
                || node.headroom().allows(call, Begins::ByJoining))
            && try_to_join(policy, node, call)
        {}
    }
}

pub(super) fn try_to_join(policy: &mut dyn Policy, node: &mut Node, call: CallKey) -> bool {
    let (revision, bytes) = (node.queue[call].revision, node.queue[call].bytes);
    choose(policy, node, revision, bytes).is_some_and(|sandbox| policy.join(node, call, sandbox))
}

/// Whether a new call would begin at once, beside others.
pub(crate) fn can_join(policy: &dyn Policy, node: &Node, revision: RevisionId) -> bool {
    choose(policy, node, revision, 0).is_some() && node.queue.count(revision, Stage::Ranked) == 0
}

/// At equal cost calls are packed into the first, so that spare sandboxes turn idle.
fn choose(policy: &dyn Policy, node: &Node, revision: RevisionId, bytes: u64) -> Option<SandboxId> {
    let open = (node.concurrent).with_room(&node.pool, revision, node.concurrency(revision), bytes);
    let costs =
        open.filter_map(|(sandbox, calls)| Some((policy.join_cost(sandbox, calls)?, sandbox)));
    costs.min().map(|(_, sandbox)| sandbox)
}
