//! The options that describe each node.

use std::time::Duration;

use corelane_lab::Micros;
use corelane_lab::sim::{Setting, Setup};
use corelane_model::{Strategy, parse_bytes, parse_duration};
use corelane_scheduler::Config;

use super::range::up_to;
use crate::workload::to_micros;

const OVERHEAD: Micros = 500;
const PAUSE: Micros = 600;
const COLD_START: Micros = 500_000;
const MEMORY: u64 = 256 << 20;
const POOL_PER_CORE: u64 = 16 << 30;

#[derive(clap::Args)]
#[command(next_help_heading = "Node")]
pub(super) struct NodeArgs {
    /// No overhead or network delay, free cold starts and pauses, and no limit on memory or the queue, unless set below
    #[arg(long)]
    pub(super) ideal: bool,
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
    pub(super) warm: Option<u32>,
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

impl NodeArgs {
    pub(super) fn setup(&self, strategy: Strategy, cores: usize) -> Setup {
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
