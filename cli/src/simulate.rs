//! `corelane simulate`: the real scheduler on virtual time.

mod cluster;

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use clap::builder::RangedU64ValueParser;
use corelane_crds::{format_bytes, parse_bytes, parse_duration};
use corelane_lab::sim::{self, Setting, Setup, Sizing};
use corelane_lab::{Micros, Run, Workload};
use corelane_scheduler::{Config, Strategy};

use self::cluster::ClusterArgs;
use crate::output::{OutputArgs, write_file};
use crate::workload::{WorkloadArgs, to_micros};

/// Enough for one queue to stand in for a whole cluster.
const LARGEST_NODE: usize = 4096;
const OVERHEAD: Micros = 500;
const PAUSE: Micros = 600;
const COLD_START: Micros = 500_000;
const MEMORY: u64 = 256 << 20;
const POOL_PER_CORE: u64 = 16 << 30;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// FIFO, SEPT, EECT, RECT, FC, Shared or Adaptive; several go with commas [default: all]
    #[arg(long, value_name = "S", value_delimiter = ',')]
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

#[derive(clap::Args)]
#[command(next_help_heading = "Node")]
struct NodeArgs {
    /// No overhead or network delay, free cold starts and pauses, and no limit on memory or the queue, unless set below
    #[arg(long)]
    ideal: bool,
    /// Added to each response [default: 500us]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    overhead: Option<Duration>,
    /// How long a sandbox takes to start [default: the trace's, or 500ms]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    cold_start: Option<Duration>,
    /// Each sandbox's memory limit [default: the trace's, or 256Mi]
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes)]
    memory: Option<u64>,
    /// Memory for all of a node's sandboxes [default: 16Gi a core]
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes)]
    memory_pool: Option<u64>,
    /// First send each function N calls at once [default: the trace's, or the cores for a burst]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=10_000))]
    warm: Option<u32>,
    /// Keep N sandboxes of each function ready
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(..=1000))]
    min_warm: Option<u16>,
    /// How many finished calls make up a function's expected time [default: 10]
    #[arg(long, value_name = "N", value_parser = up_to(10_000))]
    history_size: Option<usize>,
    /// How far back FC counts calls [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    fair_choice_window: Option<Duration>,
    /// The most calls that may be queued [default: 10000]
    #[arg(long, value_name = "N")]
    max_calls: Option<usize>,
    /// The most payload that may be queued [default: 512Mi]
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes)]
    max_bytes: Option<u64>,
    /// The longest that a call may be queued [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    max_wait: Option<Duration>,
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

impl NodeArgs {
    fn setup(&self, strategy: Strategy, cores: usize) -> Setup {
        let config = Config {
            strategy,
            cores,
            memory_pool: POOL_PER_CORE * cores as u64,
            ..Config::default()
        };
        let mut base = Setup::ideal(config);
        if !self.ideal {
            base.config = config;
            base.overhead = OVERHEAD;
            base.pause = PAUSE;
            base.cold_start = Setting::Fallback(COLD_START);
        }
        if !self.ideal || self.memory_pool.is_some() {
            base.memory = Setting::Fallback(MEMORY);
        }
        let config = base.config;
        Setup {
            config: Config {
                history_size: self.history_size.unwrap_or(config.history_size),
                fair_choice_window: self.fair_choice_window.unwrap_or(config.fair_choice_window),
                memory_pool: self.memory_pool.unwrap_or(config.memory_pool),
                max_calls: self.max_calls.unwrap_or(config.max_calls),
                max_bytes: self.max_bytes.unwrap_or(config.max_bytes),
                max_wait: self.max_wait.unwrap_or(config.max_wait),
                ..config
            },
            overhead: self.overhead.map_or(base.overhead, to_micros),
            cold_start: self
                .cold_start
                .map(to_micros)
                .map_or(base.cold_start, Setting::Always),
            memory: self.memory.map_or(base.memory, Setting::Always),
            warm: self.warm.map_or(base.warm, Setting::Always),
            min_warm: self.min_warm.map_or(base.min_warm, usize::from),
            ..base
        }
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
    let cores = format!("{cores} core{}", if cores == 1 { "" } else { "s" });
    match nodes {
        1 => cores,
        _ => format!("{nodes} nodes of {cores}"),
    }
}

fn up_to(most: usize) -> RangedU64ValueParser<usize> {
    (1..=most as u64).into()
}

fn stretch(text: &str) -> Result<f64, &'static str> {
    let number = text
        .parse()
        .ok()
        .filter(|x: &f64| x.is_finite() && *x > 0.0);
    number.ok_or("expected a number above 0, such as 5")
}
