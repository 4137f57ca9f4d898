//! The one model of a node, and two ways to let time pass on it.
//!
//! A test of a [`Node`] reports each event itself. A [`World`] runs calls on a node's cores, and
//! a [`cluster::Cluster`] joins several nodes. In all three, the node checks every action.

pub(crate) mod cluster;
mod node;
mod world;

use corelane_model::Strategy;
use corelane_scheduler::Config;

pub(crate) use self::node::{Node, State};
pub(crate) use self::world::{Step, TICK, Work, World, chain};

pub(crate) const SHORT: Work = Work(0, 10);
pub(crate) const LONG: Work = Work(0, 2000);
pub(crate) const SLEEP: Work = Work(1000, 0);

pub(crate) fn config(strategy: Strategy, cores: usize, memory_pool: u64) -> Config {
    Config {
        strategy,
        cores,
        memory_pool,
        ..Config::default()
    }
}

pub(crate) fn adaptive(cores: usize) -> Config {
    config(Strategy::Adaptive, cores, 10_000)
}
