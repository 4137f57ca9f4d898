use std::time::Duration;

use corelane_model::{NodePolicy, Strategy};

use crate::{Nanos, SECOND, nanos};

/// Most bursts are over by then.
const OVERDUE_AFTER: Nanos = 150 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    pub strategy: Strategy,
    pub cores: usize,
    /// How many of a function's finished calls make up its expected time.
    pub history_size: usize,
    /// How far back FC counts a function's arrivals.
    pub fair_choice_window: Duration,
    /// The most that all sandboxes' memory limits may add up to, in bytes.
    pub memory_pool: u64,
    /// The most calls that may be queued. One that runs or whose sandbox is starting is not.
    pub max_calls: usize,
    /// The most payload bytes that may be queued.
    pub max_bytes: u64,
    /// The longest that a call may be queued.
    pub max_wait: Duration,
    /// How long an idle sandbox stays unfrozen if nothing needs its core.
    pub idle_grace: Duration,
    /// The most of `memory_pool` that one tenant may hold, in bytes.
    pub tenant_memory: u64,
    /// The most of `max_calls` and of `max_bytes` that one tenant may hold.
    pub tenant_queue_percent: u8,
    /// The most of the cores that one tenant may be on at once. It always gets one.
    pub tenant_cores_percent: u8,
}

impl Config {
    /// The most memory that one revision's sandboxes could ever have.
    pub(crate) fn most_memory(&self) -> u64 {
        self.memory_pool.min(self.tenant_memory)
    }

    /// How many calls one sandbox of a revision may serve at once.
    pub(crate) fn concurrency(&self, spec: &RevisionSpec) -> usize {
        match spec.concurrency {
            many @ 2.. if self.strategy.allows_concurrency() => many,
            _ => 1,
        }
    }

    /// A call that has waited this long is overdue. It is half of `max_wait` at most, which leaves
    /// the other half to be served in.
    pub(crate) fn overdue_after(&self) -> Nanos {
        OVERDUE_AFTER.min(nanos(self.max_wait) / 2)
    }

    /// The most cores that one tenant may be on, if there is a limit.
    pub(crate) fn tenant_cores(&self) -> Option<usize> {
        let percent = usize::from(self.tenant_cores_percent);
        (percent < 100).then(|| (self.cores * percent / 100).max(1))
    }
}

impl Default for Config {
    fn default() -> Self {
        let policy = NodePolicy::default();
        Self {
            strategy: policy.strategy,
            cores: 1,
            history_size: policy.history_size,
            fair_choice_window: policy.fair_choice_window,
            memory_pool: 8 << 30,
            max_calls: policy.max_calls,
            max_bytes: policy.max_bytes,
            max_wait: policy.max_wait,
            idle_grace: Duration::from_millis(100),
            tenant_memory: u64::MAX,
            tenant_queue_percent: 100,
            tenant_cores_percent: 100,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RevisionSpec {
    /// Each sandbox's memory limit, in bytes.
    pub memory: u64,
    /// How many sandboxes to keep ready.
    pub min_warm: usize,
    /// Stands for its namespace.
    pub tenant: u64,
    /// Whether `Adaptive` may freeze its calls midway.
    pub pausable: bool,
    /// Stands for the function. All its revisions have the same.
    pub name: u64,
    /// Counts the sandboxes of all its revisions, but each revision may have one.
    pub max_sandboxes: Option<usize>,
    /// How long a sandbox beyond `min_warm` may be idle.
    pub idle_timeout: Option<Duration>,
    /// How many calls a sandbox may serve at once, under `Adaptive` and `Shared`.
    pub concurrency: usize,
    /// Whether its calls might make calls. Until they show if they do, they leave room for some.
    pub may_call: bool,
}

impl Default for RevisionSpec {
    fn default() -> Self {
        Self {
            memory: 0,
            min_warm: 0,
            tenant: 0,
            pausable: true,
            name: 0,
            max_sandboxes: None,
            idle_timeout: None,
            concurrency: 1,
            may_call: false,
        }
    }
}

/// What is known of a call before it runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Request {
    /// What it counts against `max_bytes`.
    pub queued_bytes: u64,
    pub payload_bytes: u64,
    /// Stands for its method and path.
    pub route: u64,
}

/// What a sandbox has had of the CPU, and what it has been denied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub cpu: Duration,
    /// How long it was ready to run while anything else had its core, other sandboxes included.
    pub delay: Duration,
}

/// CPU time for which no delay is known.
impl From<Duration> for Usage {
    fn from(cpu: Duration) -> Self {
        let delay = Duration::ZERO;
        Self { cpu, delay }
    }
}
