//! One sandbox's life, from its container's creation to its removal.

use std::{io, sync::Arc};

use nix::{sched, unistd::Pid};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::{
    CpuSet, Image, Result, Sandbox, Spec, State,
    cgroup::{
        control::Control,
        oom::{OomWatch, ParentKills},
    },
    container::Container,
    error::Context,
    logs::Logs,
    netns::Netns,
    process::Process,
    rootfs::Rootfs,
    runtime::Shared,
    sandbox::Live,
    threads::blocking,
    user::User,
};

/// A start, and where its outcome goes.
pub(crate) struct StartRequest {
    pub(crate) spec: Spec,
    pub(crate) started: oneshot::Sender<Result<Sandbox>>,
}

/// A container's first process, which has yet to run any of the image's code.
pub(crate) struct Created {
    pub(crate) process: Process,
    cpus: CpuSet,
    logs: Arc<Logs>,
}

/// Runs as a task of its own, so that it cleans up even if the caller has gone.
pub(crate) async fn run(shared: Arc<Shared>, image: Image, order: StartRequest) {
    let mut container = Container::new(shared);
    let launch = async {
        let created = create(&mut container, &image, &order.spec).await?;
        begin(&mut container, created, &image, &order.spec).await
    };
    match launch.await {
        Ok(live) => supervise(container, live, order.started).await,
        Err(error) => {
            container.kill().await;
            let _ = order.started.send(Err(error));
            container.remove().await;
        }
    }
}

pub(crate) async fn supervise(
    mut container: Container,
    live: Arc<Live>,
    started: oneshot::Sender<Result<Sandbox>>,
) {
    let shared = container.shared.clone();
    let (unwanted, removed) = (shared.stopping.child_token(), CancellationToken::new());
    let _ = started.send(Ok(Sandbox {
        shared: shared.clone(),
        id: container.id.clone(),
        live: live.clone(),
        removed: removed.clone(),
        unwanted: unwanted.clone().drop_guard(),
    }));
    let drained = std::mem::take(&mut container.drains).join_all();
    live.supervise(
        &shared.containerd,
        &container.id,
        unwanted.cancelled(),
        drained,
    )
    .await;
    container.remove().await;
    removed.cancel();
}

pub(crate) async fn create(
    container: &mut Container,
    image: &Image,
    spec: &Spec,
) -> Result<Created> {
    let shared = container.shared.clone();
    spec.validate()?;
    let find_user = || Box::pin(find_user(&shared, image, spec));
    let user = image.0.user.get_or_try_init(find_user).await?;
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
    container: &mut Container,
    created: Created,
    image: &Image,
    spec: &Spec,
) -> Result<Arc<Live>> {
    let (shared, pid) = (container.shared.clone(), created.process.id());
    let netns = Netns::of_process(pid).context("open the sandbox's network")?;
    if spec.runtime.is_some() {
        netns.clone().raise_loopback().await?;
    }
    let live = open_handles(container, created, &netns).context("take hold of the sandbox")?;
    (live.cgroup.limit_socket_buffers(spec.memory / 2)).context("limit the sandbox's sockets")?;
    live.control.want(State::Running(spec.cpus.clone()));
    live.settle().await?;
    for &port in &spec.listen {
        live.listen(port)
            .await
            .context("listen inside the sandbox")?;
    }
    if !spec.mounts.is_empty() {
        let rootfs = match spec.runtime {
            None => Rootfs::of_process(pid)?,
            Some(_) => container.files(pid)?,
        };
        let mounts = spec.mounts.clone();
        blocking(move || mounts.iter().try_for_each(|mount| rootfs.fill(mount))).await?;
    }
    if let Some(egress) = &shared.egress {
        let link = container
            .link
            .insert(egress.new_link(&image.0.request.tenant)?);
        link.connect(pid, netns, live.logs.clone()).await?;
    }
    // Another runtime may hide the pipes. A line may then count towards the next call.
    let attached = live.logs.attach(pid);
    if spec.runtime.is_none() {
        attached.context("open the sandbox's output")?;
    }
    let started = Box::pin(shared.containerd.start_task(&container.id)).await;
    started.inspect_err(|_| live.logs.detach())?;
    Ok(Arc::new(live))
}

fn open_handles(container: &mut Container, created: Created, netns: &Netns) -> io::Result<Live> {
    let (shared, cgroup) = (&container.shared, &container.cgroup);
    let pid = created.process.id();
    created.process.check()?;
    follow_cpuset(pid)?;
    let control = Arc::new(Control::open(cgroup, created.cpus)?);
    if let Some(rewrites) = &shared.rewrites {
        container.cpuset_watch = Some(rewrites.watch(cgroup, &control)?);
    }
    Ok(Live {
        process: created.process,
        cgroup: cgroup.clone(),
        control,
        oom: OomWatch::open(cgroup)?,
        parent_kills: ParentKills::from_now(cgroup),
        sockets: shared.sockets.supply(netns.clone()),
        listeners: Default::default(),
        logs: created.logs,
        killed: false.into(),
        exit: Default::default(),
    })
}

/// A name is looked up in a sandbox that never starts, which works with any
/// snapshotter and needs no mount of ours.
async fn find_user(shared: &Arc<Shared>, image: &Image, spec: &Spec) -> Result<User> {
    let wanted = image.0.config.user().to_owned();
    if let Some(user) = User::without_lookup(&wanted) {
        return Ok(user);
    }
    let mut container = Container::new(shared.clone());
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
    shared.tasks.spawn(container.remove());
    user
}

/// Drops any affinity inherited from containerd, which would narrow every later cpuset.
pub(crate) fn follow_cpuset(pid: u32) -> nix::Result<()> {
    let mut all = sched::CpuSet::new();
    (0..sched::CpuSet::count()).try_for_each(|cpu| all.set(cpu))?;
    sched::sched_setaffinity(Pid::from_raw(pid.cast_signed()), &all)
}
