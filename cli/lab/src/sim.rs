//! Runs a workload through the real scheduler, on virtual time.

mod cpu;
mod node;
mod sharing;
mod sizing;

use std::cell::OnceCell;
use std::time::Duration;

use corelane_scheduler::Config;

use self::node::Node;
pub use self::sizing::{MOST_CORES, Sizing, fewest_cores};
use crate::{Micros, Outcome, Run, Workload};

/// Virtual time is finer than a trace's, so that shares of a core add up without drift.
type Nanos = u64;

const NEVER: Nanos = Nanos::MAX;

/// The nodes to simulate, which are all alike.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub config: Config,
    /// Calls go to the nodes in turn.
    pub nodes: usize,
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

/// A property of functions that a trace may also give.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setting<T> {
    /// For every function, whatever the trace says.
    Always(T),
    /// For those of which the trace says nothing.
    Fallback(T),
}

#[derive(Debug, thiserror::Error)]
#[error("the calls run for too long to simulate: are their times in seconds?")]
pub struct Endless;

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
    fn resolve(self, traced: Option<T>) -> T {
        match self {
            Self::Always(value) => value,
            Self::Fallback(value) => traced.unwrap_or(value),
        }
    }
}

/// The run is labelled with its strategy, and has the workload's description.
pub fn simulate(workload: &Workload, setup: &Setup) -> Result<Run, Endless> {
    let idle = workload.idle_times(setup.overhead);
    let label = setup.config.strategy.to_string();
    let mut run = Run::new(label, workload.description.clone(), workload, &idle);
    // Only a warm-up needs them.
    let typical = OnceCell::new();
    let typical = || typical.get_or_init(|| workload.typical_calls()).as_slice();
    for calls in &workload.sequences {
        let mut outcomes = vec![Outcome::default(); calls.len()];
        // Nodes do not affect each other, so each runs to its end in turn.
        for index in 0..setup.nodes.min(calls.len()) {
            let name = run.nodes.intern(&format!("node-{index}"));
            let share = (index..calls.len()).step_by(setup.nodes);
            let mut node = Node::new(setup, name, &mut outcomes, &mut run.reasons);
            node.deploy(workload, typical, share.clone().map(|at| &calls[at]))?;
            node.serve(share.map(|at| (at, &calls[at])))?;
        }
        run.sequences.push(outcomes);
    }
    Ok(run)
}

#[cfg(test)]
mod tests;
