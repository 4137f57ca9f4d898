//! Answers for people: why a call waits, why a sandbox stops, and how a revision stands.

use std::time::Duration;

use corelane_model::Strategy;

/// How things stand for a call that has just arrived.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Prospect {
    pub strategy: Strategy,
    /// Its running time. `None` until a call of its revision has finished.
    pub expected: Option<Duration>,
    /// The lowest goes first. Under `Adaptive` it is the expected time, or else the guess.
    pub priority: Duration,
    /// What keeps it from a core, from its image, and from a sandbox.
    pub obstacles: [Option<Obstacle>; 3],
    /// Whether other calls of its revision fill all the sandboxes that it has, or is starting.
    pub lacks_sandbox: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Cores,
    TenantCores,
    /// Another call waits for memory, and may not be passed.
    BehindMemory,
    Image,
    /// Its turn has come, and its sandbox is starting.
    Start,
    /// Its turn has come, and others must stop before its sandbox can start.
    Eviction,
    /// Starts are rationed, since one has failed or stalled.
    BackOff,
    MaxSandboxes,
    /// It would leave no room for the calls that it makes.
    Headroom,
    TenantMemory,
    Memory,
    /// Waiting for a sandbox that is busy or starting costs less than another start.
    BusySandboxes,
}

/// Why the scheduler gives up a sandbox that is fit for more calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopCause {
    /// It is evicted, as the node's pool has no room for another.
    PoolFull,
    /// The same within its tenant's limit.
    TenantFull,
    IdleTimeout,
}

/// One revision's calls and sandboxes, and what is known of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overview {
    pub waiting: usize,
    pub longest_wait: Duration,
    pub sandboxes: usize,
    /// The least and the most. They differ only under `Adaptive`, which tells calls apart.
    pub expected: Option<(Duration, Duration)>,
    pub cold_start: Option<Duration>,
}
