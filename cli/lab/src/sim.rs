//! Runs a workload through the real scheduler, on virtual time.

mod cluster;
mod context;
mod cpu;
mod gateway;
mod node;
mod shared_cores;
mod sizing;
mod spilling_node;

use std::cell::{Cell, OnceCell, RefCell};
use std::time::Duration;

use corelane_scheduler::Config;

use self::cluster::Cluster;
use self::context::Context;
pub use self::gateway::Gateway;
use self::node::Node;
pub use self::sizing::{MOST_CORES, Sizing, fewest_cores};
use crate::{Call, Micros, Names, Outcome, Run, Traffic, Workload};

/// Virtual time is finer than a trace's, so that shares of a core add up without drift.
type Nanos = u64;

const NEVER: Nanos = Nanos::MAX;
/// Nodes that spill over are all in memory at once. These bound what they hold beforehand.
const MOST_WARM_FUNCTIONS: usize = 1_000_000;
const MOST_WARM_SANDBOXES: usize = 10_000_000;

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

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the calls run for too long to simulate: are their times in seconds?")]
    Endless,
    #[error(
        "nodes that spill over may have {MOST_WARM_FUNCTIONS} warm functions and \
         {MOST_WARM_SANDBOXES} warm sandboxes in all; take fewer nodes, or warm less"
    )]
    TooWarm,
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
    fn resolve(self, traced: Option<T>) -> T {
        match self {
            Self::Always(value) => value,
            Self::Fallback(value) => traced.unwrap_or(value),
        }
    }
}

/// The run is labelled with its strategy, and has the workload's description.
pub fn simulate(workload: &Workload, setup: &Setup) -> Result<Run, Error> {
    let idle = workload.idle_times(setup.overhead);
    let label = setup.config.strategy.to_string();
    let mut run = Run::new(label, workload.description.clone(), workload, &idle);
    let (typical, reasons) = (OnceCell::new(), RefCell::default());
    for (index, calls) in workload.sequences.iter().enumerate() {
        let mut outcomes = vec![Outcome::default(); calls.len()];
        let context = Context {
            setup,
            workload,
            typical: &typical,
            outcomes: Cell::from_mut(outcomes.as_mut_slice()).as_slice_of_cells(),
            reasons: &reasons,
        };
        let seed = setup.seed.wrapping_add(index as u64);
        if let Some(network) = setup.spill_over.filter(|_| setup.nodes > 1) {
            let traffic = run_together(context, calls, network, seed, &mut run.nodes)?;
            run.traffic.get_or_insert_default().add(traffic);
        } else {
            run_apart(context, calls, seed, &mut run.nodes)?;
        }
        run.sequences.push(outcomes);
    }
    run.reasons = reasons.into_inner();
    Ok(run)
}

/// Nodes that do not affect each other run to their ends in turn.
fn run_apart(context: Context, calls: &[Call], seed: u64, names: &mut Names) -> Result<(), Error> {
    let Setup { nodes, gateway, .. } = *context.setup;
    let mut assigned = vec![Vec::new(); nodes];
    for (at, node) in (0..calls.len() as u32).zip(gateway.spread(nodes, seed)) {
        assigned[node].push(at);
    }
    for (index, own) in assigned.iter().enumerate().filter(|it| !it.1.is_empty()) {
        let own = || own.iter().map(|&at| (at as usize, &calls[at as usize]));
        let mut node = Node::new(context, node_name(names, index));
        node.deploy(&called(context, own().map(|(_, call)| call)))?;
        for (at, call) in own() {
            node.advance(nanos(call.arrival))?;
            node.admit(at, call, 0);
        }
        node.drain()?;
    }
    Ok(())
}

fn run_together(
    context: Context,
    calls: &[Call],
    network: Network,
    seed: u64,
    names: &mut Names,
) -> Result<Traffic, Error> {
    let setup = context.setup;
    let sandboxes = |function| context.warm_calls(function).max(setup.min_warm);
    let mut warm = called(context, calls.iter());
    warm.retain(|&function| sandboxes(function) > 0);
    let total: usize = warm.iter().map(|&function| sandboxes(function)).sum();
    if warm.len() > MOST_WARM_FUNCTIONS / setup.nodes || total > MOST_WARM_SANDBOXES / setup.nodes {
        return Err(Error::TooWarm);
    }
    let mut nodes = Vec::new();
    for index in 0..setup.nodes {
        let mut node = Node::new(context, node_name(names, index));
        node.deploy(&warm)?;
        nodes.push(node);
    }
    let spread = setup.gateway.spread(setup.nodes, seed);
    Cluster::new(nodes, calls, network, seed).serve(calls.iter().enumerate().zip(spread))
}

/// The functions of these calls, in the workload's order.
fn called<'a>(context: Context, calls: impl Iterator<Item = &'a Call>) -> Vec<u32> {
    let mut is_called = vec![false; context.workload.functions.len()];
    calls.for_each(|call| is_called[call.function as usize] = true);
    let functions = 0..is_called.len() as u32;
    functions.filter(|&it| is_called[it as usize]).collect()
}

fn node_name(names: &mut Names, index: usize) -> u32 {
    names.intern(&format!("node-{index}"))
}

fn nanos(time: Micros) -> Nanos {
    time.saturating_mul(1000)
}

#[cfg(test)]
mod tests;
