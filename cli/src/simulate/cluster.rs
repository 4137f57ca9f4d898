//! The options for more than one node.

use std::time::Duration;

use corelane_lab::Micros;
use corelane_lab::sim::{Gateway, Network, Setup};
use corelane_model::parse_duration;

use super::range::up_to;
use crate::workload::to_micros;

const NETWORK_DELAY: Micros = 250;

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(super) struct ClusterArgs {
    /// How many nodes there are
    #[arg(long, value_name = "N", value_parser = up_to(5000), default_value_t = 1)]
    pub(super) nodes: usize,
    /// How calls are spread over the nodes
    #[arg(
        long,
        value_name = "HOW",
        value_enum,
        default_value_t,
        ignore_case = true
    )]
    gateway: Spread,
    /// Keep each call on the node that it was sent to
    #[arg(long, conflicts_with_all = ["network_delay", "staleness"])]
    no_spill_over: bool,
    /// From one node to another, one way [default: 250us]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    network_delay: Option<Duration>,
    /// Make each node repeat its load figures for this long [default: 0s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    staleness: Option<Duration>,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Spread {
    #[default]
    RoundRobin,
    Random,
    /// All to the first node
    One,
}

impl ClusterArgs {
    pub(super) fn apply(&self, setup: &mut Setup, is_ideal: bool) {
        let usual_delay = if is_ideal { 0 } else { NETWORK_DELAY };
        setup.nodes = self.nodes;
        setup.gateway = match self.gateway {
            Spread::RoundRobin => Gateway::RoundRobin,
            Spread::Random => Gateway::Random,
            Spread::One => Gateway::One,
        };
        setup.spill_over = (!self.no_spill_over).then(|| Network {
            delay: self.network_delay.map_or(usual_delay, to_micros),
            staleness: self.staleness.map_or(0, to_micros),
        });
    }
}

/// The end of a run's description.
pub(super) fn describe(setup: &Setup) -> String {
    if setup.nodes == 1 {
        return String::new();
    }
    let spread = match setup.gateway {
        Gateway::RoundRobin => "in turn",
        Gateway::Random => "at random",
        Gateway::One => "through one node",
    };
    let spill_over = if setup.spill_over.is_some() {
        "on"
    } else {
        "off"
    };
    format!(", called {spread}, with spill-over {spill_over}")
}
