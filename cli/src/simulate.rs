//! `corelane simulate`: the real scheduler on virtual time.

mod cluster;
mod node;
mod range;

use std::io::Write;
use std::path::Path;

use anyhow::Context;

use corelane_lab::sim::{self, Setting, Sizing};
use corelane_lab::text::counted;
use corelane_lab::{Run, Workload};
use corelane_model::{Strategy, format_bytes};

use self::cluster::ClusterArgs;
use self::node::NodeArgs;
use self::range::up_to;
use crate::file::write_file;
use crate::output::OutputArgs;
use crate::workload::WorkloadArgs;

/// Enough for one queue to stand in for a whole cluster.
const LARGEST_NODE: usize = 4096;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(long, value_name = "S", value_delimiter = ',', help = strategies_help())]
    strategy: Vec<Strategy>,
    /// Function cores on each node
    #[arg(long, value_name = "N", value_parser = up_to(LARGEST_NODE))]
    #[arg(required_unless_present = "target_stretch")]
    cores: Option<usize>,
    /// Find the fewest cores a node that keep p95 stretch within X; --cores only sizes a burst
    #[arg(long, value_name = "X", value_parser = stretch)]
    target_stretch: Option<f64>,
    #[command(flatten)]
    node: NodeArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    workload: WorkloadArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    args.output.check()?;
    let total_cores = args.cores.map(|cores| cores * args.cluster.nodes);
    let workload = args.workload.load(total_cores)?;

    let mut runs = Vec::new();
    let mut answers = Vec::new();
    for strategy in args.strategies() {
        let simulate = |cores| args.simulate(&workload, strategy, cores);
        let Some(target) = args.target_stretch else {
            runs.push(simulate(args.cores.context("--cores is missing")?)?);
            continue;
        };
        let mut sizing = sim::fewest_cores(target, simulate)?;
        answers.push(format!(
            "{strategy}: {}",
            answer(&sizing, target, args.cluster.nodes)
        ));
        sizing.run.label = format!("{strategy}, {}", hardware(sizing.cores, args.cluster.nodes));
        runs.push(sizing.run);
    }

    args.output.write(&runs)?;
    if args.output.uses_stdout() {
        answers.iter().for_each(|answer| eprintln!("{answer}"));
    } else if !answers.is_empty() {
        write_file(Path::new("-"), |out| {
            writeln!(out, "\n{}", answers.join("\n"))
        })?;
    }
    Ok(())
}

impl Args {
    fn strategies(&self) -> Vec<Strategy> {
        let mut strategies = Vec::new();
        for strategy in &self.strategy {
            if !strategies.contains(strategy) {
                strategies.push(*strategy);
            }
        }
        if strategies.is_empty() {
            strategies.extend(Strategy::ALL);
        }
        strategies
    }

    fn simulate(
        &self,
        workload: &Workload,
        strategy: Strategy,
        cores: usize,
    ) -> anyhow::Result<Run> {
        let mut setup = self.node.setup(strategy, cores);
        self.cluster.apply(&mut setup, self.node.ideal);
        setup.seed = self.workload.seed;
        if self.workload.is_burst() && self.node.warm.is_none() {
            setup.warm = Setting::Always(cores as u32);
        }
        let mut run = sim::simulate(workload, &setup)?;
        let memory = match setup.config.memory_pool {
            u64::MAX => "endless memory".to_owned(),
            pool => format!("a pool of {}", format_bytes(pool)),
        };
        let hardware = hardware(cores, setup.nodes);
        let how = if self.node.ideal { "ideally on" } else { "on" };
        run.description += &format!(", simulated {how} {hardware} with {memory}");
        run.description += &cluster::describe(&setup);
        Ok(run)
    }
}

fn answer(sizing: &Sizing, target: f64, nodes: usize) -> String {
    let hardware = hardware(sizing.cores, nodes);
    match sizing.p95_stretch {
        Some(p95) if sizing.meets_target => {
            format!("needs {hardware} for a p95 stretch of {p95:.2}, within {target}")
        }
        Some(p95) if sizing.failed == 0 => format!(
            "p95 stretch is {p95:.2} even on {hardware}, so slow calls or cold starts keep it \
             above {target}"
        ),
        _ => format!("{} calls fail even on {hardware}", sizing.failed),
    }
}

fn hardware(cores: usize, nodes: usize) -> String {
    let cores = counted(cores, "core");
    match nodes {
        1 => cores,
        _ => format!("{nodes} nodes of {cores}"),
    }
}

fn stretch(text: &str) -> Result<f64, &'static str> {
    let number = text
        .parse()
        .ok()
        .filter(|x: &f64| x.is_finite() && *x > 0.0);
    number.ok_or("expected a number above 0, such as 5")
}

fn strategies_help() -> String {
    let [most @ .., last] = Strategy::ALL.map(Strategy::name);
    let most = most.join(", ");
    format!("{most} or {last}; several go with commas [default: all]")
}
