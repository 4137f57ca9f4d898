use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use parking_lot::Mutex;
use tokio::{process::Child, sync::oneshot, time::timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    CgroupParent, Error, Image, ImageRequest, Result, Sandbox, Spec,
    cgroup::{
        self,
        parent::{Driver, Parent},
        reaper,
        rewrites::Rewrites,
    },
    containerd::Containerd,
    egress::{self, Egress},
    error::{Context, warn_on_error},
    image::ImageLocks,
    init,
    launch::{self, StartRequest},
    netns::SocketMaker,
    oci::Host,
    starter::{self, Precreated},
    state_dir,
    sweep::sweep,
};

const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(30);
/// For what a ping does not show, such as a stuck shim or the pull of an image that has gone.
const STALL_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_OPEN_FILES: u64 = 65536;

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
pub struct Runtime(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) containerd: Containerd,
    pub(crate) parent: Parent,
    pub(crate) host: Host,
    pub(crate) volatile_overlays: bool,
    pub(crate) sandboxes_dir: PathBuf,
    pub(crate) init: PathBuf,
    pub(crate) sockets: SocketMaker,
    pub(crate) egress: Option<Egress>,
    pub(crate) rewrites: Option<Arc<Rewrites>>,
    pub(crate) image_locks: ImageLocks,
    pub(crate) precreated: Precreated,
    pub(crate) stopping: CancellationToken,
    pub(crate) tasks: TaskTracker,
    /// Begins every id, and differs from run to run.
    run: String,
    next_id: AtomicU64,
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
        let sandboxes_dir = dir.join("sandboxes");
        sweep(&containerd, &parent, &sandboxes_dir).await?;
        let init = dir.join("init");
        init::install(&init)?;

        let run = format!("{}-{:08x}", cgroup::PREFIX, rand::random::<u32>());
        let reaper = reaper::spawn(&parent, &run, reaper_lock).context("run /bin/sh")?;
        let rewrites = (parent.driver == Driver::Systemd).then(Rewrites::start);
        Ok(Self(Arc::new(Shared {
            containerd,
            host: Host {
                in_pod: parent.driver != Driver::Private,
                cgroups: cgroup::Version::of_host(),
                can_limit_swap: cgroup::can_limit_swap(),
                max_open_files: raise_open_files_limit()?.min(MAX_OPEN_FILES),
            },
            parent,
            volatile_overlays: has_volatile_overlays(),
            sandboxes_dir,
            init,
            sockets: SocketMaker::start().context("start the socket thread")?,
            rewrites: rewrites.transpose().context("watch cpusets")?,
            image_locks: ImageLocks::default(),
            precreated: Precreated::default(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
            run,
            next_id: AtomicU64::new(1),
            reaper: Mutex::new(reaper),
            _lock: lock,
            egress: egress::start(dir, options.egress).await?,
        })))
    }

    pub async fn prepare_image(&self, request: ImageRequest) -> Result<Image> {
        let prepare = || Image::prepare(&self.0, request.clone());
        self.0.containerd.despite_restarts(prepare).await
    }

    /// Returns once the function's program runs, which is before it listens.
    pub async fn start(&self, image: &Image, spec: Spec) -> Result<Sandbox> {
        let start = || self.start_once(image, spec.clone());
        self.0.containerd.despite_restarts(start).await
    }

    /// Sets up a container for the next start like this one, within a small budget.
    pub fn precreate(&self, image: &Image, spec: Spec, until: CancellationToken) {
        starter::keep(&self.0, image, spec, until);
    }

    /// Returns when a start or removal that has just begun is no longer worth waiting for.
    pub async fn stalled(&self) {
        let _ = timeout(STALL_TIMEOUT, self.0.containerd.silent()).await;
    }

    async fn start_once(&self, image: &Image, spec: Spec) -> Result<Sandbox> {
        if self.0.stopping.is_cancelled() {
            return Err(Error::ShuttingDown);
        }
        let (started, sandbox) = oneshot::channel();
        let _under_way = self.0.precreated.starts.token();
        if let Some(order) = self
            .0
            .precreated
            .take(image, StartRequest { spec, started })
        {
            let life = launch::run(self.0.clone(), image.clone(), order);
            self.0.tasks.spawn(life);
        }
        sandbox.await.map_err(|_| Error::ShuttingDown)?
    }

    /// Kills the sandboxes that remain, and undoes all that we did to the host.
    pub async fn shutdown(&self) {
        let shared = &self.0;
        shared.stopping.cancel();
        shared.tasks.close();
        let _ = timeout(SHUTDOWN_TIMEOUT, shared.tasks.wait()).await;
        if let Some(egress) = &shared.egress {
            egress.stop().await;
        }
        let sweep = sweep(&shared.containerd, &shared.parent, &shared.sandboxes_dir);
        match timeout(SHUTDOWN_TIMEOUT, sweep).await {
            Ok(swept) => warn_on_error(swept),
            Err(_) => tracing::warn!("containerd does not answer; the next run will clean up"),
        }
        init::remove(&shared.init);
        let reaper = shared.reaper.lock().take();
        if let Some(mut reaper) = reaper {
            // Waiting closes its stdin.
            let _ = reaper.wait().await;
        }
    }
}

impl Shared {
    pub(crate) fn new_id(&self) -> String {
        let number = self.next_id.fetch_add(1, Ordering::Relaxed);
        format!("{}-{number}", self.run)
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

/// Each sandbox holds about ten descriptors open.
fn raise_open_files_limit() -> Result<u64> {
    getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map(|()| hard))
        .context("raise the limit on open files")
}

/// overlayfs has had the `volatile` option since Linux 5.10.
fn has_volatile_overlays() -> bool {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let mut numbers = release
        .split(['.', '-'])
        .map(|part| part.parse::<u32>().ok());
    (numbers.next().flatten(), numbers.next().flatten()) >= (Some(5), Some(10))
}
