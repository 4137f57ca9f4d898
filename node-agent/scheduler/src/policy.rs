//! What a strategy decides: which call gets a core, and whether it starts a sandbox.
//!
//! `ordered` serves calls by a `priority` that is fixed on arrival, and `adaptive` by the work that
//! they have left. `children` and `joins` are the steps that all policies have in common.

pub(crate) mod adaptive;
mod children;
pub(crate) mod joins;
pub(crate) mod ordered;
pub(crate) mod priority;
mod ranking;

use std::fmt::Debug;

use crate::estimates::profile::{Estimate, Kind};
use crate::forecast::Begun;
use crate::node::cores::Grant;
use crate::node::queue::{Call, Stage};
use crate::node::{Listener, Node};
use crate::{CallKey, Nanos, Obstacle, RevisionId, SandboxId, Usage};

/// A policy keeps only what it can build anew from the [`Node`], so that one can take over from
/// another at any time. The methods with a body matter only to one that pauses or moves calls.
pub(crate) trait Policy: Listener + Forecaster + Debug + Send + Sync {
    /// Follows every change of the node's config, the one that made this policy included.
    fn configure(&mut self, node: &mut Node);

    /// Another policy takes over. No grant may be left preemptible, and no call paused.
    fn stop(&mut self, _node: &mut Node) {}

    /// Gives out cores and sandboxes as far as it can. It is called after every event.
    fn dispatch(&mut self, node: &mut Node) -> Dispatched;

    /// Whether any queued call waits for memory.
    fn lacks_memory(&self, node: &Node) -> bool;

    /// What would keep a new call of the revision from a core, if nothing else were queued.
    fn core_obstacle(&self, node: &Node, revision: RevisionId) -> Option<Obstacle>;

    /// Runs a new call that has no such obstacle, and so was never queued.
    fn run_at_once(&mut self, node: &mut Node, call: CallKey, sandbox: SandboxId);

    /// Takes back the grant of a sandbox that turns idle, and says whether it may stay unfrozen.
    fn release(
        &mut self,
        node: &mut Node,
        sandbox: SandboxId,
        grant: Grant,
        is_paused: bool,
    ) -> bool;

    /// Says whether a call that waited for a sandbox takes this one, which has just turned idle.
    fn offer(&mut self, node: &mut Node, sandbox: SandboxId, is_new: bool) -> bool;

    /// Whether a call of the revision would leave room for the calls that it makes.
    fn has_headroom(&self, node: &Node, revision: RevisionId) -> bool {
        node.headroom().allows_any(revision)
    }

    /// Whether a free core would be of no use to the revision's calls.
    fn is_blocked(&self, node: &Node, revision: RevisionId) -> bool {
        node.awaits_own_sandbox(revision) || !self.has_headroom(node, revision)
    }

    /// A revision that it has added to `Node::blocked` is blocked no more.
    fn on_unblocked(&mut self, _revision: RevisionId) {}

    /// Whether a child whose parent has ended may go ahead of the queue.
    fn may_serve_orphan(&self, node: &Node, revision: RevisionId) -> bool;

    /// Runs a child in its `idle` sandbox, or else starts one, on its parent's core if need be.
    fn serve_child(
        &mut self,
        node: &mut Node,
        call: CallKey,
        idle: Option<SandboxId>,
    ) -> Result<(), Lacks>;

    /// A call joins the concurrent sandbox for which this is least. `None` rules one out.
    fn join_cost(&self, _sandbox: SandboxId, _calls: usize) -> Option<usize> {
        Some(0)
    }

    /// Lets the call join the sandbox, unless it is better off waiting for one of its own.
    fn join(&mut self, node: &mut Node, call: CallKey, sandbox: SandboxId) -> bool;

    /// Learns from a call that is about to end, and gives its processing time.
    fn learn(
        &mut self,
        node: &mut Node,
        call: CallKey,
        _sandbox: SandboxId,
        _usage: Option<Usage>,
    ) -> Nanos {
        node.now - node.queue[call].since
    }

    /// The call has left the queue and its sandbox. Says whether it left that paused.
    fn on_call_end(&mut self, _node: &mut Node, _ended: Ended) -> bool {
        false
    }

    /// A call in the sandbox has lost its caller. Says whether that calls for a dispatch.
    fn on_abandoned(&mut self, _node: &mut Node, _sandbox: SandboxId) -> bool {
        false
    }

    /// The answer to a `Measure`. Says whether it calls for a dispatch.
    fn on_usage(&mut self, _node: &mut Node, _sandbox: SandboxId, _usage: Usage) -> bool {
        false
    }

    fn on_pausable_changed(&mut self, _node: &mut Node) {}

    fn next_timeout(&self, _node: &Node) -> Nanos {
        Nanos::MAX
    }

    fn on_timeout(&mut self, _node: &mut Node) {}
}

/// What a policy expects of calls, for shedding, spill-over and explanations.
pub(crate) trait Forecaster {
    /// Whether a call of the revision has finished, so that estimates are more than guesses.
    fn is_learned(&self, node: &Node, revision: RevisionId) -> bool;

    fn estimate(&self, node: &Node, revision: RevisionId, kind: Kind) -> Estimate;

    /// The least and the most that any of the revision's calls is expected to take.
    fn expected_range(&self, node: &Node, revision: RevisionId) -> Option<(Nanos, Nanos)>;

    /// As shown for a new call, which is gone if it was refused. The lowest goes first.
    fn priority(&self, call: Option<&Call>, estimate: Estimate) -> u64;

    /// The revision's ranked calls, as so many with each estimate.
    fn ranked(&self, node: &Node, revision: RevisionId) -> Vec<(usize, Estimate)>;

    /// The newest call that may be shed among each such group, and among the parked calls, with
    /// the time that it is expected to take.
    fn sheddable(&self, node: &mut Node, revision: RevisionId) -> Vec<(CallKey, Nanos)>;

    /// Where in a forecast a new call with so much `work` would go. The lowest goes first.
    fn key(&self, node: &Node, revision: RevisionId, work: Nanos) -> Nanos;

    /// What waiting has taken off the queued calls' keys.
    fn seniority(&self, node: &Node) -> Nanos;

    /// For a call that is running or cold.
    fn begun(&self, node: &Node, call: CallKey) -> Begun;

    /// The cores that a call or a start holds. It may exceed those that there are.
    fn busy_cores(&self, node: &Node) -> usize;

    /// How many more calls could begin, given sandboxes, while so many cores are `free`.
    fn openings(&self, node: &Node, free: usize) -> u64;

    /// What is left of the calls that have begun, and have no core to themselves.
    fn displaced_work(&self, node: &Node) -> u128;

    /// Whether a call that lacks nothing itself is behind one that waits for memory.
    fn is_behind_memory(&self, node: &Node) -> bool;

    /// Why it would start no sandbox for the revision, though the node's limits allow one.
    fn start_obstacle(&self, _node: &Node, _revision: RevisionId) -> Option<Obstacle> {
        None
    }

    /// Whether a start may spread to this core until the next event.
    fn is_core_idle(&self, _node: &Node, _index: usize) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Dispatched {
    /// No call is left that could use what is free.
    #[default]
    All,
    /// The next call waits for memory, and none that comes free may go to `min_warm`.
    ShortOfMemory,
}

/// What a child has to wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lacks {
    Core,
    /// An image or a start that is under way.
    Start,
    /// A sandbox of its revision, or room under any limit but the pool.
    Sandbox,
    Memory,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ended {
    pub(crate) call: CallKey,
    pub(crate) parent: Option<CallKey>,
    pub(crate) sandbox: SandboxId,
    /// Whether no other call runs in the sandbox.
    pub(crate) was_last: bool,
}

/// A call that has begun, as seen by a policy that lets it keep its core to its end.
fn uninterrupted(policy: &dyn Forecaster, node: &Node, call: CallKey) -> Begun {
    let call = &node.queue[call];
    let (revision, is_start) = (call.revision, call.stage == Stage::Cold);
    let expected = match is_start {
        true => node.cold_start(revision),
        false => policy.estimate(node, revision, call.kind).time,
    };
    Begun {
        revision,
        is_start,
        key: 0,
        // A call that has outlasted its estimate is likely to go on.
        left: expected.abs_diff(node.now - call.since),
        is_heavy: true,
    }
}
