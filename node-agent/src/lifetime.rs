//! Starts a node, and stops it without leaving anything behind.

use std::{
    io::{self, Write},
    net::SocketAddr,
    path::PathBuf,
    pin::pin,
    time::Duration,
};

use anyhow::Context;
use corelane_sandbox::{Options, PrivateContainerd, Runtime};
use corelane_telemetry::logging;
use futures::FutureExt;
use socket2::SockRef;
use tokio::{
    net::{TcpListener, TcpSocket},
    signal::unix::{Signal, SignalKind, signal},
    sync::mpsc,
    time::{sleep, timeout},
};

use crate::{
    common::limits::STALL_TIMEOUT,
    functions::warm_state::WarmStateFile,
    heap,
    ingress::{Access, Limits, Server},
    mesh::Mesh,
    node::Node,
    observe::traces::Traces,
    resources::Resources,
};

/// A burst may open thousands of connections at once. The kernel caps this at its own limit.
const BACKLOG: u32 = 16384;
const UNSENT_BYTES: u32 = 256 << 10;
/// How long the last refusals get to reach their callers.
const REFUSAL_GRACE: Duration = Duration::from_secs(2);
/// How long callers that are slow to send or to read may keep a node whose calls are done.
const SLOW_CALLER_GRACE: Duration = Duration::from_secs(60);
/// The warm state is saved this often, since an agent may be killed without warning.
const SAVE_INTERVAL: Duration = Duration::from_secs(3);

pub struct Settings {
    pub listen: SocketAddr,
    pub node_name: String,
    pub state_dir: PathBuf,
    /// Without one, the node starts a containerd of its own.
    pub containerd_socket: Option<PathBuf>,
    pub egress: bool,
    /// Those of a standalone node. In a cluster, the operator names them.
    pub peers: Option<Vec<String>>,
    /// How long the port stays open after the signal to stop.
    pub drain_delay: Duration,
    /// How long accepted calls may go on after it.
    pub drain_timeout: Duration,
    pub resources: Resources,
    pub access: Access,
    pub limits: Limits,
}

/// Serves until a signal comes, or until `configure`, which keeps the node up to date, ends.
pub async fn run(
    settings: Settings,
    configure: impl AsyncFnOnce(Node) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    // Caught from the first moment, so that even an early one leads to a clean exit.
    let signals = Signals::catch()?;
    let traces = Traces::start(&settings.node_name)?;
    let trimming = tokio::spawn(heap::keep_trimming());
    let outcome = open(settings, signals, configure).await;
    trimming.abort();
    if let Some(traces) = traces {
        traces.flush().await;
    }
    outcome
}

async fn open(
    settings: Settings,
    signals: Signals,
    configure: impl AsyncFnOnce(Node) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let listener =
        listen(settings.listen).with_context(|| format!("cannot listen on {}", settings.listen))?;
    if let Some(socket) = settings.containerd_socket.clone() {
        return run_on(socket, settings, listener, signals, configure).await;
    }
    let containerd = PrivateContainerd::start(&settings.state_dir).await?;
    let socket = containerd.socket().to_owned();
    let outcome = run_on(socket, settings, listener, signals, configure).await;
    containerd.stop().await;
    outcome
}

async fn run_on(
    socket: PathBuf,
    settings: Settings,
    listener: TcpListener,
    mut signals: Signals,
    configure: impl AsyncFnOnce(Node) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let address = listener.local_addr()?;
    let warm_state = WarmStateFile::new(&settings.state_dir);
    let runtime = Runtime::connect(Options {
        socket,
        owner: settings.state_dir.display().to_string(),
        state_dir: settings.state_dir,
        cgroup_parent: settings.resources.cgroup_parent().clone(),
        egress: settings.egress,
    });
    let known_by = settings.peers.is_some().then_some(address);
    let mesh = Mesh::new(
        settings.access.clone(),
        settings.node_name.clone(),
        known_by,
    );
    let (outbound, outbound_ports) = mpsc::unbounded_channel();
    let (node, mut tasks) = Node::start(runtime.await?, settings.resources, mesh, outbound);
    node.set_warm_state(warm_state.load());
    if let Some(peers) = &settings.peers {
        node.peers().join_standalone(peers, address).await;
    }
    let server = match Server::new(node.clone(), settings.access, settings.limits) {
        Ok(server) => server,
        Err(error) => {
            node.stop().await;
            return Err(error);
        }
    };
    tasks.spawn(server.serve_sandboxes(outbound_ports));
    let mut serving = tokio::spawn(server.serve(listener, settings.drain_delay));
    let saving = tokio::spawn(keep_saving(node.clone(), warm_state.clone()));
    match logging::is_json() {
        true => tracing::info!("listening on {address}"),
        false => _ = writeln!(io::stdout(), "listening on {address}"),
    }
    let mut configuring = pin!(configure(node.clone()).fuse());
    let outcome = tokio::select! {
        outcome = &mut configuring => outcome,
        () = signals.next() => Ok(()),
    };

    tracing::info!("finishing the accepted calls; a second signal stops at once");
    node.drain();
    let finished = async {
        let _ = (&mut serving).await;
        node.finish_work().await;
    };
    tokio::select! {
        _ = timeout(settings.drain_timeout, finished) => {}
        () = node.idle_once_closed(SLOW_CALLER_GRACE) => {}
        () = signals.next() => {}
        // It goes on hearing which peers there are.
        () = configuring.then(|_| std::future::pending()) => {}
    }
    saving.abort();
    save(&node, &warm_state).await;
    node.stop().await;
    if !serving.is_finished() {
        let _ = timeout(REFUSAL_GRACE, serving).await;
    }
    outcome
}

async fn keep_saving(node: Node, file: WarmStateFile) {
    let mut saved = None;
    loop {
        sleep(SAVE_INTERVAL).await;
        let version = node.inspect().warm_state_version();
        if version != saved {
            save(&node, &file).await;
            saved = version;
        }
    }
}

async fn save(node: &Node, file: &WarmStateFile) {
    let node = node.clone();
    file.save(move || node.inspect().warm_state()).await;
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    // Accepted sockets inherit these. The kernel then drops a caller that has stopped reading,
    // and tells us soon of the progress of one that reads slowly.
    let options = SockRef::from(&socket);
    options.set_tcp_user_timeout(Some(STALL_TIMEOUT))?;
    options.set_tcp_notsent_lowat(UNSENT_BYTES)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

struct Signals([Signal; 3]);

impl Signals {
    fn catch() -> io::Result<Self> {
        Ok(Self([
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
            signal(SignalKind::hangup())?,
        ]))
    }

    async fn next(&mut self) {
        let [terminate, interrupt, hangup] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = hangup.recv() => {}
        }
    }
}
