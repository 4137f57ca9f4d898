//! Puts the parts together, and is the way in for the crate's users.

use std::{
    fs::File,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use corelane_model::{ContainerRuntime, EgressPolicy};
use ipnet::IpNet;
use parking_lot::Mutex;
use tokio::{process::Child, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::{
    CgroupParent, CpuSet, Error, Image, ImageRequest, Result, Sandbox, Spec,
    cgroup::{
        parent::{Driver, Parent},
        reaper,
    },
    container::Containers,
    containerd::Containerd,
    egress::{self, Change, Egress},
    error::Context,
    ids::Ids,
    image::{Images, names},
    launch::Launcher,
    netns::SocketMaker,
    runtime_check,
    shutdown::Shutdown,
    starter::Starter,
    state_dir,
};

const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(30);
/// For what a ping does not show, such as a stuck shim or the pull of an image that has gone.
const STALL_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct Options {
    /// containerd's socket.
    pub socket: PathBuf,
    /// containerd must see it at the same path.
    pub state_dir: PathBuf,
    /// Labels what we make in containerd. Whatever else bears it is removed.
    pub owner: String,
    pub cgroup_parent: CgroupParent,
    /// Whether to give functions a way out, through our network namespace.
    pub egress: bool,
}

/// Prepares images and starts sandboxes.
#[derive(Clone)]
pub struct Runtime(Arc<Parts>);

struct Parts {
    containerd: Containerd,
    images: Arc<Images>,
    containers: Arc<Containers>,
    starter: Arc<Starter>,
    egress: Option<Arc<Egress>>,
    shutdown: Shutdown,
    reaper: Mutex<Option<Child>>,
    _lock: File,
}

impl Runtime {
    /// Removes what an earlier run left behind before it returns.
    pub async fn connect(options: Options) -> Result<Self> {
        let dir = state_dir::create(&options.state_dir)?;
        let parent = Parent::new(options.cgroup_parent, &dir);
        let lock = lock(&dir, &parent).await?;
        let reaper_lock = reaper::wait_for_earlier(&dir).await?;
        let containerd = Containerd::connect(&options.socket, options.owner).await?;
        let (ids, shutdown) = (Ids::new(), Shutdown::default());
        let images = Arc::new(Images::new(&containerd, &ids, &shutdown));
        let containers = Containers::open(
            &dir,
            parent.clone(),
            &containerd,
            images.clone(),
            &ids,
            &shutdown,
        )
        .await?;
        let reaper = reaper::spawn(&parent, ids.run(), reaper_lock).context("run /bin/sh")?;
        let sockets = SocketMaker::start().context("start the socket thread")?;
        // Nothing may fail after this, or the host would stay changed.
        let egress = egress::start(dir, options.egress).await?.map(Arc::new);
        let containers = Arc::new(containers.with_egress(egress.clone()));
        let launcher = Launcher::new(containers.clone(), sockets, shutdown.clone());
        Ok(Self(Arc::new(Parts {
            starter: Arc::new(Starter::new(launcher, containerd.clone(), shutdown.clone())),
            containerd,
            images,
            containers,
            egress,
            shutdown,
            reaper: Mutex::new(reaper),
            _lock: lock,
        })))
    }

    /// Fails, saying why, unless runc can run a sandbox on `cpus`. Every start of a node waits
    /// for this, so it needs no image.
    pub async fn check_runc(&self, cpus: CpuSet) -> Result<()> {
        let check = || runtime_check::runc(&self.0.containers, &self.0.shutdown, &cpus);
        self.0.containerd.despite_restarts(check).await
    }

    /// Fails, saying what does not hold, unless sandboxes can be paused, pinned to one of
    /// `cpus` and killed under `runtime`.
    pub async fn check(&self, runtime: &ContainerRuntime, cpus: CpuSet) -> Result<()> {
        let parts = &self.0;
        runtime_check::other(
            &parts.containers,
            &parts.images,
            &parts.starter,
            runtime,
            &cpus,
        )
        .await
    }

    pub async fn prepare_image(&self, request: ImageRequest) -> Result<Image> {
        self.0.images.prepare(request).await
    }

    /// For what 0.1.0 pulled, which bears no mark: the images with exactly these names. Any
    /// that is pinned, or has another name or a container, stays.
    pub async fn remove_unmarked_images(&self, references: &[String]) -> Result<()> {
        names::remove_unmarked(&self.0.containerd, references).await
    }

    /// Returns once the function's program runs, which is before it listens.
    pub async fn start(&self, image: &Image, spec: Spec) -> Result<Sandbox> {
        self.0.starter.start(image, spec).await
    }

    /// Sets up a container for the next start like this one, within a small budget.
    pub fn precreate(&self, image: &Image, spec: Spec, until: CancellationToken) {
        self.0.starter.precreate(image, spec, until);
    }

    /// Returns when a start or removal that has just begun is no longer worth waiting for.
    pub async fn stalled(&self) {
        let _ = timeout(STALL_TIMEOUT, self.0.containerd.silent()).await;
    }

    /// Sets where functions may connect, running ones included.
    pub async fn set_egress(&self, policy: EgressPolicy) -> Result<()> {
        self.change_egress(Change::Policy(policy)).await
    }

    /// Sets where other agents listen, which no policy opens.
    pub async fn close_peers(&self, peers: Vec<SocketAddr>) -> Result<()> {
        self.change_egress(Change::Peers(peers)).await
    }

    /// Sets the ranges that are private in this cluster, besides those of the policy.
    pub async fn close_cluster(&self, ranges: Vec<IpNet>) -> Result<()> {
        self.change_egress(Change::Cluster(ranges)).await
    }

    /// Applies the latest of those three, if that failed.
    pub async fn retry_egress(&self) -> Result<()> {
        self.change_egress(Change::Retry).await
    }

    /// Kills the sandboxes that remain, and undoes all that we did to the host.
    pub async fn shutdown(&self) {
        let parts = &self.0;
        let _ = timeout(SHUTDOWN_TIMEOUT, parts.shutdown.run()).await;
        if let Some(egress) = &parts.egress {
            egress.stop().await;
        }
        parts.containers.close(SHUTDOWN_TIMEOUT).await;
        let reaper = parts.reaper.lock().take();
        if let Some(mut reaper) = reaper {
            // Waiting closes its stdin.
            let _ = reaper.wait().await;
        }
    }

    async fn change_egress(&self, change: Change) -> Result<()> {
        match &self.0.egress {
            Some(egress) => egress.change(change).await,
            None => Ok(()),
        }
    }
}

/// In a pod, whoever holds the lock is an earlier agent on its way out.
async fn lock(dir: &Path, parent: &Parent) -> Result<File> {
    loop {
        match state_dir::lock(dir, "runtime.lock") {
            Err(Error::StateDirInUse(_)) if parent.driver != Driver::Private => {
                tracing::info!("waiting for the agent that holds {} to exit", dir.display());
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            result => return result,
        }
    }
}
