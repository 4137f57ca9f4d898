//! Reconciles Corelane's resources and streams them to agents.
//!
//! All decisions are made in a synchronous index. The replica that holds the
//! lease feeds it from watches and agents, and carries out what it asks for.

mod anonymous;
mod certificates;
mod cluster;
mod index;
mod leader;
mod metrics;
mod probes;
mod registry;
mod retry;
mod server;

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::Context;
use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::{mpsc, watch},
};
use tokio_util::task::AbortOnDropHandle;

use self::{
    certificates::{CertificateArgs, Certificates},
    cluster::{Cluster, ClusterArgs, Lease, scrape_token},
    registry::{Registries, RegistryArgs},
    retry::retry,
};

/// Reconciles Functions and FunctionPolicies, and streams them to Corelane's agents.
#[derive(clap::Parser)]
#[command(version)]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
    /// Where agents connect, with TLS
    #[arg(long, default_value_t = corelane_auth::everywhere(7443))]
    listen: SocketAddr,
    /// Where /healthz, /readyz and /metrics are served
    #[arg(long, default_value_t = corelane_auth::everywhere(7080))]
    probe_listen: SocketAddr,
    #[command(flatten)]
    certificates: CertificateArgs,
    #[command(flatten)]
    registries: RegistryArgs,
}

/// Runs until SIGTERM or SIGINT.
pub async fn run(args: Args) -> anyhow::Result<()> {
    args.certificates.check()?;
    corelane_auth::tls::install_provider();
    // Each agent takes a descriptor, and a container may start with only 1,024.
    let (_, most_files) = getrlimit(RLIMIT_NOFILE)?;
    setrlimit(RLIMIT_NOFILE, most_files, most_files)?;
    let mut terminate = signal(SignalKind::terminate())?;
    let registries = Arc::new(Registries::new(args.registries)?);
    let (agents, probes) = (bind(args.listen).await?, bind(args.probe_listen).await?);
    let client = kube::Client::try_default().await;
    let client = client.context("cannot find the cluster: run in a pod, or set KUBECONFIG")?;
    let mut lease = None;
    let ready = Arc::new(AtomicBool::new(false));

    let work = async {
        let cluster = retry("set up", || Cluster::join(&client, &args.cluster)).await;
        let lease = lease.insert(Lease::new(&cluster));
        let certificates = Arc::new(Certificates::start(args.certificates, &cluster).await?);
        let (leader, current_leader) = watch::channel(None);
        ready.store(true, Ordering::Relaxed);
        tokio::select! {
            served = server::serve(agents, certificates, &cluster, current_leader) => served,
            led = lead_when_elected(lease, &cluster, &registries, leader) => led,
        }
    };
    let outcome = tokio::select! {
        outcome = work => outcome,
        never = probes::serve(probes, ready.clone()) => match never {},
        _ = terminate.recv() => Ok(()),
        _ = tokio::signal::ctrl_c() => Ok(()),
    };
    if let Some(lease) = lease {
        lease.release().await;
    }
    outcome
}

/// Leads whenever it holds the lease. Each term starts afresh from the API server.
async fn lead_when_elected(
    lease: &Lease,
    cluster: &Cluster,
    registries: &Arc<Registries>,
    leader: watch::Sender<Option<leader::Handle>>,
) -> anyhow::Result<()> {
    loop {
        let since = lease.acquire().await;
        tracing::info!("leading");
        metrics::note_leading(true);
        let (handle, agents) = mpsc::channel(256);
        leader.send_replace(Some(handle));
        let term = leader::lead(cluster.clone(), registries.clone(), agents);
        tokio::select! {
            ended = AbortOnDropHandle::new(tokio::spawn(term)) => ended?,
            never = scrape_token::keep(cluster) => match never {},
            () = lease.hold(since) => tracing::warn!("lost the lease; standing by"),
        }
        leader.send_replace(None);
        metrics::note_leading(false);
    }
}

async fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    let listener = TcpListener::bind(address).await;
    listener.with_context(|| format!("cannot listen on {address}"))
}
