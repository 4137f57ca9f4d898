//! `corelane serve`: one node, configured by files.

use std::{
    collections::HashMap,
    fs,
    net::SocketAddr,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use corelane_agent::{
    Access, Limits, Node, ProviderArgs, Resources, Settings, StandaloneAccessArgs,
};
use corelane_crds::manifests::{self, Manifests};
use corelane_model::{Revision, Rollout, parse_duration};
use corelane_sandbox::CpuSet;

use crate::client::DEFAULT_ADDR;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A node with peers has a gateway, whose health checks need about this long.
const DRAIN_DELAY: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A YAML file of resources, or a folder of them; may repeat. Edits are picked up
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Where to take gRPC and HTTP calls. Beyond loopback it needs TLS and a token
    #[arg(long, value_name = "ADDR", default_value = DEFAULT_ADDR)]
    listen: SocketAddr,
    /// The CPUs that run functions, such as 0-1 [default: all]
    #[arg(long, value_name = "CPUS")]
    cores: Option<CpuSet>,
    /// Names this node in replies
    #[arg(long, value_name = "NAME", default_value = "local")]
    node_name: String,
    /// Let functions reach the internet; this adds firewall rules and interfaces to the host
    #[arg(long)]
    egress: bool,
    /// Use this containerd instead of starting a private one
    #[arg(long, value_name = "SOCKET")]
    containerd_socket: Option<PathBuf>,
    /// Holds images and sandboxes while the node runs; each node needs its own
    #[arg(long, value_name = "DIR", env = "CORELANE_STATE_DIR")]
    #[arg(default_value = "/var/lib/corelane")]
    state_dir: PathBuf,
    /// Another node, to which calls may move; may repeat
    #[arg(long = "peer", value_name = "HOST:PORT", value_parser = corelane_agent::parse_peer)]
    peers: Vec<String>,
    /// How long to go on accepting after Ctrl-C or SIGTERM [default: 5s with --peer, else 0s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    drain_delay: Option<Duration>,
    /// How long accepted calls may go on after Ctrl-C or SIGTERM; a second one stops at once
    #[arg(long, value_name = "TIME", default_value = "25h", value_parser = parse_duration)]
    drain_timeout: Duration,
    #[command(flatten)]
    access: StandaloneAccessArgs,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    providers: ProviderArgs,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    corelane_telemetry::logging::init()?;
    let access = Access::standalone(args.access, args.listen)?;
    let loaded = stamps(&args.paths);
    let manifests = manifests::load(&args.paths)?;
    let providers = args.providers.providers();
    if let Some(providers) = &providers {
        providers.check().await?;
    }
    let usual_delay = (!args.peers.is_empty()).then_some(DRAIN_DELAY);
    let settings = Settings {
        listen: args.listen,
        node_name: args.node_name,
        state_dir: std::path::absolute(args.state_dir)?,
        containerd_socket: args.containerd_socket,
        egress: args.egress,
        peers: Some(args.peers),
        drain_delay: args.drain_delay.or(usual_delay).unwrap_or_default(),
        drain_timeout: args.drain_timeout,
        resources: Resources::standalone(args.cores)?,
        access: access.clone(),
        limits: args.limits,
    };
    corelane_agent::run(settings, async |node| {
        node.use_credential_providers(providers);
        let mut config = Config {
            node,
            access,
            functions: HashMap::new(),
        };
        config.apply(manifests).await;
        config.node.mark_configured();
        config.follow(&args.paths, loaded).await
    })
    .await
}

struct Config {
    node: Node,
    access: Access,
    functions: HashMap<String, Revision>,
}

impl Config {
    async fn follow(&mut self, paths: &[PathBuf], mut loaded: Vec<Stamp>) -> ! {
        let mut seen = loaded.clone();
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let before = std::mem::replace(&mut seen, stamps(paths));
            // A file that is still changing may be half written.
            if seen == loaded || seen != before {
                continue;
            }
            let owned_paths = paths.to_vec();
            let read = tokio::task::spawn_blocking(move || manifests::load(&owned_paths)).await;
            if stamps(paths) != seen {
                continue;
            }
            loaded.clone_from(&seen);
            match read.map_err(anyhow::Error::from).and_then(|read| Ok(read?)) {
                Ok(manifests) => self.apply(manifests).await,
                Err(error) => tracing::error!("keeping the last good configuration: {error:#}"),
            }
        }
    }

    async fn apply(&mut self, manifests: Manifests) {
        for note in &manifests.notes {
            tracing::warn!("{note}");
        }
        let strategy = manifests.policy.strategy;
        self.node.set_policy(manifests.policy).await;
        let mut old = std::mem::take(&mut self.functions);
        for revision in manifests.functions {
            let key = revision.key();
            self.access
                .set_public(&key, manifests.public.contains(&key));
            let latest = Some(revision.clone());
            match old.remove(&key) {
                Some(previous) if previous == revision => {}
                // An edit must start before it displaces what works.
                Some(_) => self.node.deploy(&key, rollout(None, latest)),
                None => self.node.deploy(&key, rollout(latest, None)),
            }
            self.functions.insert(key, revision);
        }
        for key in old.keys() {
            self.access.set_public(key, false);
            self.node.remove(key);
        }
        tracing::info!(%strategy, functions = self.functions.len(), "configuration applied");
    }
}

fn rollout(stable: Option<Revision>, candidate: Option<Revision>) -> Rollout {
    Rollout { stable, candidate }
}

/// A file's path, inode, size and time of change.
type Stamp = (PathBuf, u64, u64, (i64, i64));

/// Polled, because that also sees renames, symlink swaps and network file systems.
fn stamps(paths: &[PathBuf]) -> Vec<Stamp> {
    let entries = |path: &PathBuf| fs::read_dir(path).into_iter().flatten().flatten();
    let inside = paths.iter().flat_map(entries).map(|entry| entry.path());
    let is_manifest = |path: &PathBuf| {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        ["yaml", "yml", "json"].iter().any(|it| extension == *it)
    };
    let files = paths.iter().cloned().chain(inside.filter(is_manifest));
    let mut stamps: Vec<_> = files.filter_map(|path| stamp(&path)).collect();
    stamps.sort();
    stamps
}

fn stamp(path: &Path) -> Option<Stamp> {
    let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    let changed = (file.ctime(), file.ctime_nsec());
    Some((path.to_owned(), file.ino(), file.size(), changed))
}
