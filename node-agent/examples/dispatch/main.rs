//! Drives a node of 64 cores whose sandboxes answer at once. For each round it prints the calls a
//! second, and the nanoseconds of each that the node's lock was held.

mod instant;

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use clap::Parser;
use corelane_agent::{Node, Resources, embedded};
use corelane_crds::manifests;
use corelane_model::Rollout;
use http::Request;
use tokio::task::JoinSet;

use self::instant::InstantRuntime;

const CORES: u32 = 64;
const ROUNDS: usize = 10;
const ROUND: Duration = Duration::from_secs(1);

#[derive(Parser)]
struct Args {
    /// Holds one Function, with a warm sandbox for each core
    manifest: PathBuf,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let revision = manifests::load(&[Args::parse().manifest])?
        .functions
        .remove(0);
    let runtime = InstantRuntime::default();
    let resources = Resources::fixed((0..CORES).collect(), 64 << 30);
    let (node, _timers) = embedded::start(runtime.clone(), resources);
    let key = revision.key();
    let rollout = Rollout {
        stable: Some(revision),
        candidate: None,
    };
    node.deploy(&key, rollout);
    node.mark_configured();
    // The first round starts the sandboxes.
    round(&node, &key).await?;
    for _ in 0..ROUNDS {
        runtime.take_locked_nanos();
        let calls = round(&node, &key).await?;
        println!("{calls} {}", runtime.take_locked_nanos() / calls);
    }
    Ok(())
}

/// Each caller sends its next call when the last is answered.
async fn round(node: &Node<InstantRuntime>, function: &str) -> anyhow::Result<u64> {
    let (end, mut callers) = (Instant::now() + ROUND, JoinSet::new());
    for _ in 0..2 * CORES {
        let (node, function) = (node.clone(), function.to_owned());
        callers.spawn(async move {
            let mut calls = 0;
            while Instant::now() < end {
                embedded::invoke(&node, &function, Request::default()).await?;
                calls += 1;
            }
            anyhow::Ok(calls)
        });
    }
    callers.join_all().await.into_iter().sum()
}
