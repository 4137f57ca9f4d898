//! What to simulate a workload on.

use std::time::Duration;

use corelane_scheduler::Config;

use super::gateway::Gateway;
use crate::Micros;

/// The nodes to simulate, which are all alike.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub config: Config,
    pub nodes: usize,
    pub gateway: Gateway,
    /// Without one, the nodes are independent.
    pub spill_over: Option<Network>,
    /// Of a random gateway, and of the nodes' choice of peers.
    pub seed: u64,
    /// Added to each response. It holds no core.
    pub overhead: Micros,
    /// The core time that it takes to pause a call and resume it.
    pub pause: Micros,
    /// How long a sandbox takes to start with a core to itself.
    pub cold_start: Setting<Micros>,
    /// A sandbox's memory limit.
    pub memory: Setting<u64>,
    /// How many simultaneous calls each function gets on each node before the workload.
    pub warm: Setting<u32>,
    pub min_warm: usize,
}

/// What lies between nodes that spill over.
#[derive(Clone, Copy, Debug, Default)]
pub struct Network {
    /// One way.
    pub delay: Micros,
    /// For how long a node goes on giving out the same load figures.
    pub staleness: Micros,
}

/// A property of functions that a trace may also give.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setting<T> {
    /// For every function, whatever the trace says.
    Always(T),
    /// For those of which the trace says nothing.
    Fallback(T),
}

impl Setup {
    /// Nodes with no overhead, free cold starts, and no limit on memory or the queue.
    pub fn ideal(config: Config) -> Self {
        Self {
            config: Config {
                memory_pool: u64::MAX,
                max_calls: usize::MAX,
                max_bytes: u64::MAX,
                max_wait: Duration::MAX,
                ..config
            },
            nodes: 1,
            gateway: Gateway::default(),
            spill_over: None,
            seed: 0,
            overhead: 0,
            pause: 0,
            cold_start: Setting::Always(0),
            memory: Setting::Always(0),
            warm: Setting::Fallback(0),
            min_warm: 0,
        }
    }
}

impl<T> Setting<T> {
    pub(super) fn resolve(self, traced: Option<T>) -> T {
        match self {
            Self::Always(value) => value,
            Self::Fallback(value) => traced.unwrap_or(value),
        }
    }
}
