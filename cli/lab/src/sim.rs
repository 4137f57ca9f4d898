//! Runs a workload through the real scheduler, on virtual time.

mod cluster;
mod context;
mod cpu;
mod error;
mod gateway;
mod node;
mod setup;
mod shared_cores;
mod sizing;
mod spilling_node;
mod time;

use std::cell::{Cell, OnceCell, RefCell};

use self::cluster::Cluster;
use self::context::Context;
pub use self::error::Error;
use self::error::{MOST_WARM_FUNCTIONS, MOST_WARM_SANDBOXES};
pub use self::gateway::Gateway;
use self::node::Node;
pub use self::setup::{Network, Setting, Setup};
pub use self::sizing::{MOST_CORES, Sizing, fewest_cores};
use self::time::nanos;
use crate::{Call, Names, Outcome, Run, Traffic, Workload};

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

#[cfg(test)]
mod tests;
