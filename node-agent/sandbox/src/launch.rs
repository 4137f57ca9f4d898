//! One sandbox's life, from its container's creation to its removal.

use std::{io, sync::Arc};

use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::{
    CpuSet, Image, Result, Sandbox, Spec, State,
    cgroup::control::Control,
    container::{Container, Containers},
    error::Context,
    logs::Logs,
    netns::{Netns, SocketMaker},
    process::{Process, follow_cpuset},
    rootfs::Rootfs,
    sandbox::Live,
    shutdown::Shutdown,
    threads::blocking,
    user::User,
};

#[derive(Clone)]
pub(crate) struct Launcher {
    containers: Arc<Containers>,
    sockets: SocketMaker,
    shutdown: Shutdown,
}

/// A start, and where its outcome goes.
pub(crate) struct StartRequest {
    pub(crate) spec: Spec,
    pub(crate) started: oneshot::Sender<Result<Sandbox>>,
}

/// A container's first process, which has yet to run any of the image's code.
pub(crate) struct Created {
    process: Process,
    cpus: CpuSet,
    logs: Arc<Logs>,
}

impl Created {
    pub(crate) async fn exited(&self) {
        self.process.exited().await;
    }
}

impl Launcher {
    pub(crate) fn new(
        containers: Arc<Containers>,
        sockets: SocketMaker,
        shutdown: Shutdown,
    ) -> Self {
        Self {
            containers,
            sockets,
            shutdown,
        }
    }

    /// Takes all steps in a task of its own, which cleans up even if the caller has gone.
    pub(crate) fn spawn(&self, image: Image, request: StartRequest) {
        self.shutdown
            .tasks()
            .spawn(self.clone().run(image, request));
    }

    async fn run(self, image: Image, StartRequest { spec, started }: StartRequest) {
        let mut container = self.new_container();
        let launch = async {
            let created = self.create(&mut container, &image, &spec).await?;
            self.begin(&mut container, created, &image, &spec).await
        };
        match launch.await {
            Ok(live) => self.supervise(container, live, started).await,
            Err(error) => {
                container.kill().await;
                let _ = started.send(Err(error));
                container.remove().await;
            }
        }
    }

    pub(crate) fn new_container(&self) -> Container {
        Container::new(&self.containers)
    }

    pub(crate) async fn create(
        &self,
        container: &mut Container,
        image: &Image,
        spec: &Spec,
    ) -> Result<Created> {
        spec.validate()?;
        let user = image.user(|| Box::pin(self.find_user(image, spec))).await?;
        let user = user.confined(spec.allow_root);
        let logs = Arc::new(Logs::new(spec.log.clone()));
        let pid = Box::pin(container.create(Some(image), spec, user, &logs)).await?;
        // A runtime that hides the files mounts /tmp as it was asked to.
        if let Ok(rootfs) = container.files(pid) {
            blocking(move || rootfs.share_tmp()).await?;
        }
        Ok(Created {
            process: Process::open(pid).context("take hold of the sandbox")?,
            cpus: spec.cpus.clone(),
            logs,
        })
    }

    /// Gives it its ports, files and way out, and runs its program.
    pub(crate) async fn begin(
        &self,
        container: &mut Container,
        created: Created,
        image: &Image,
        spec: &Spec,
    ) -> Result<Arc<Live>> {
        let (pid, logs) = (created.process.id(), created.logs.clone());
        let netns = Netns::of_process(pid).context("open the sandbox's network")?;
        if spec.runtime.is_some() {
            netns.clone().raise_loopback().await?;
        }
        let live = self.open_handles(container, created, &netns);
        let live = live.context("take hold of the sandbox")?;
        let limited = container.cgroup().limit_socket_buffers(spec.memory / 2);
        limited.context("limit the sandbox's sockets")?;
        live.enter(State::Running(spec.cpus.clone())).await?;
        for &port in &spec.listen {
            (live.listen(port).await).context("listen inside the sandbox")?;
        }
        if !spec.mounts.is_empty() {
            let rootfs = match spec.runtime {
                None => Rootfs::of_process(pid)?,
                Some(_) => container.files(pid)?,
            };
            let mounts = spec.mounts.clone();
            blocking(move || mounts.iter().try_for_each(|mount| rootfs.fill(mount))).await?;
        }
        (container.connect(image.tenant(), pid, netns, logs.clone())).await?;
        // Another runtime may hide the pipes. A line may then count towards the next call.
        let attached = logs.attach(pid);
        if spec.runtime.is_none() {
            attached.context("open the sandbox's output")?;
        }
        let started = Box::pin(container.start()).await;
        started.inspect_err(|_| logs.detach())?;
        Ok(Arc::new(live))
    }

    /// Hands the sandbox out, and removes it once it has ended or is not wanted.
    pub(crate) async fn supervise(
        &self,
        mut container: Container,
        live: Arc<Live>,
        started: oneshot::Sender<Result<Sandbox>>,
    ) {
        let (unwanted, removed) = (
            self.shutdown.signal().child_token(),
            CancellationToken::new(),
        );
        let exec_target = container.exec_target();
        let sandbox = Sandbox::new(live.clone(), exec_target, unwanted.clone(), removed.clone());
        let _ = started.send(Ok(sandbox));
        let drained = container.drained();
        (live.supervise(unwanted.cancelled(), container.exit_code(), drained)).await;
        container.remove().await;
        removed.cancel();
    }

    fn open_handles(
        &self,
        container: &mut Container,
        Created {
            process,
            cpus,
            logs,
        }: Created,
        netns: &Netns,
    ) -> io::Result<Live> {
        process.check()?;
        follow_cpuset(process.id())?;
        let control = Arc::new(Control::open(container.cgroup(), cpus)?);
        container.guard_cpuset(&control)?;
        let sockets = self.sockets.supply(netns.clone());
        Live::open(process, container.cgroup(), control, sockets, logs)
    }

    /// A name is looked up in a sandbox that never starts, which works with any
    /// snapshotter and needs no mount of ours.
    async fn find_user(&self, image: &Image, spec: &Spec) -> Result<User> {
        let wanted = image.config().user().to_owned();
        if let Some(user) = User::without_lookup(&wanted) {
            return Ok(user);
        }
        let mut container = self.new_container();
        let user = async {
            let spec = Spec {
                mounts: Vec::new(),
                runtime: None,
                ..spec.clone()
            };
            let logs = Arc::new(Logs::new(Arc::new(|_, _| ())));
            let pid = container
                .create(Some(image), &spec, &User::NOBODY, &logs)
                .await?;
            let rootfs = Rootfs::of_process(pid)?;
            blocking(move || {
                let passwd = rootfs.read("/etc/passwd")?;
                User::look_up(&wanted, &passwd, &rootfs.read("/etc/group")?)
            })
            .await
        };
        let user = user.await;
        container.kill().await;
        self.shutdown.tasks().spawn(container.remove());
        user
    }
}
