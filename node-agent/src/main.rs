//! `corelane-agent`: the DaemonSet's program.

use std::{net::SocketAddr, path::PathBuf, process::ExitCode, time::Duration};

use clap::Parser;
use corelane_agent::{
    Access, ClusterAccessArgs, Limits, ProviderArgs, Resources, Settings,
    link::{self, LinkArgs},
    pod::{self, Pod, PodArgs},
};
use corelane_model::parse_duration;
use corelane_telemetry::logging;

/// Serves function calls on one Kubernetes node.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Serve the functions that the operator sends
    Run(Box<RunArgs>),
    /// Sleep, so that this container's exclusive cores are free for functions
    Hold,
}

#[derive(clap::Args)]
struct RunArgs {
    /// Where to take gRPC and HTTP calls
    #[arg(long, default_value_t = corelane_auth::everywhere(7070))]
    listen: SocketAddr,
    /// This node's name in the cluster
    #[arg(long, env = "NODE_NAME")]
    node_name: String,
    /// The socket of the node's containerd
    #[arg(long, required_unless_present = "no_pod")]
    containerd_socket: Option<PathBuf>,
    /// A host directory, mounted at the same path
    #[arg(long, default_value = "/run/corelane")]
    state_dir: PathBuf,
    /// How long to go on accepting after SIGTERM, while endpoints propagate
    #[arg(long, default_value = "0s", value_parser = parse_duration)]
    drain_delay: Duration,
    /// How long accepted calls may go on after SIGTERM
    #[arg(long, default_value = "25h", value_parser = parse_duration)]
    drain_timeout: Duration,
    /// Run outside a pod, to test the operator without a kubelet
    #[arg(long, hide = true)]
    no_pod: bool,
    /// Give functions a way out even so
    #[arg(long, hide = true, requires = "no_pod")]
    egress: bool,
    #[command(flatten)]
    pod: PodArgs,
    #[command(flatten)]
    link: LinkArgs,
    #[command(flatten)]
    access: ClusterAccessArgs,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    providers: ProviderArgs,
}

#[tokio::main]
async fn main() -> ExitCode {
    match Command::parse() {
        Command::Run(args) => logging::around(run(*args)).await,
        Command::Hold => logging::around(async { Ok(pod::hold().await?) }).await,
    }
}

async fn run(args: RunArgs) -> anyhow::Result<()> {
    let resources = if args.no_pod {
        Resources::standalone(None)?
    } else {
        Pod::discover(&args.pod).await?.into()
    };
    let access = Access::in_cluster(args.access).await?;
    let settings = Settings {
        listen: args.listen,
        node_name: args.node_name.clone(),
        state_dir: args.state_dir.clone(),
        containerd_socket: args.containerd_socket,
        egress: args.egress || !args.no_pod,
        peers: None,
        drain_delay: args.drain_delay,
        drain_timeout: args.drain_timeout,
        resources,
        access: access.clone(),
        limits: args.limits,
    };
    let configure = async |node: corelane_agent::Node| {
        node.use_credential_providers(args.providers.providers());
        link::run(node, access, args.node_name, &args.state_dir, args.link).await
    };
    corelane_agent::run(settings, configure).await
}
