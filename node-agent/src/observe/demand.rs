//! What calls ask of the node at one moment and what it has, for its metrics.

use std::time::{Duration, SystemTime};

pub(crate) struct Demand {
    pub(crate) queued_work: Duration,
    pub(crate) unmet_memory: u64,
    pub(crate) waiting_calls: usize,
    pub(crate) busy_cores: usize,
    pub(crate) cores: usize,
    pub(crate) memory_pool: u64,
    pub(crate) used_memory: u64,
    pub(crate) sandboxes: SandboxCounts,
    pub(crate) tally: Tally,
}

#[derive(Default)]
pub(crate) struct SandboxCounts {
    pub(crate) starting: usize,
    pub(crate) idle: usize,
    pub(crate) running: usize,
    pub(crate) paused: usize,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    /// Calls that got a sandbox.
    pub(crate) began: u64,
    /// Those of them that have given it back.
    pub(crate) ended: u64,
    /// Calls that the queue had no room or time for.
    pub(crate) refused: u64,
    /// Sandboxes that became ready.
    pub(crate) starts: u64,
    pub(crate) failed_starts: u64,
}

/// Calls forwarded between this agent and its peers, since it started.
pub(crate) struct MoveCounts {
    /// Sent to a peer.
    pub(crate) sent: u64,
    /// Received from a peer.
    pub(crate) taken: u64,
    /// Of those sent, the ones that did not start there.
    pub(crate) returned: u64,
    /// Of those sent, the ones whose peer was lost.
    pub(crate) lost: u64,
}

/// What the metrics page reads off the node, beside the calls that have ended.
pub(crate) struct Readings {
    pub(crate) demand: Demand,
    pub(crate) moves: MoveCounts,
    /// When each of the node's certificates ends.
    pub(crate) expiries: Vec<(&'static str, SystemTime)>,
}
