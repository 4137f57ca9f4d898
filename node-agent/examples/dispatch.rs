//! Drives a node of 64 cores with stand-ins for its sandboxes' answers. For each round it prints
//! the calls a second, and the nanoseconds of each that the node's lock was held.

use std::{path::PathBuf, time::Duration};

use clap::Parser;
use corelane_agent::{Access, Limits, Resources, Settings, StandaloneAccessArgs, stand_in};
use corelane_crds::manifests;
use corelane_model::Rollout;

const CORES: usize = 64;
const ROUNDS: usize = 10;

#[derive(Parser)]
struct Args {
    /// Holds one Function, with a warm sandbox for each core
    manifest: PathBuf,
    state_dir: PathBuf,
    #[command(flatten)]
    access: StandaloneAccessArgs,
    #[command(flatten)]
    limits: Limits,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let revision = manifests::load(&[args.manifest])?.functions.remove(0);
    let listen = ([127, 0, 0, 1], 0).into();
    let settings = Settings {
        listen,
        node_name: "dispatch".to_owned(),
        state_dir: args.state_dir,
        containerd_socket: None,
        egress: false,
        peers: Some(Vec::new()),
        drain_delay: Duration::ZERO,
        drain_timeout: Duration::ZERO,
        resources: stand_in::with_cores(Resources::standalone(None)?, CORES),
        access: Access::standalone(args.access, listen)?,
        limits: args.limits,
    };
    corelane_agent::run(settings, async |node| {
        let key = revision.key();
        let rollout = Rollout {
            stable: Some(revision),
            candidate: None,
        };
        node.deploy(&key, rollout);
        node.mark_configured();
        for _ in 0..ROUNDS {
            let round = stand_in::load(&node, &key, 2 * CORES, Duration::from_secs(1)).await?;
            let locked = round.locked.as_nanos() / u128::from(round.calls);
            println!("{} {locked}", round.calls);
        }
        Ok(())
    })
    .await
}
