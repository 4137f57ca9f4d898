//! One sandbox's life, from its container's creation to its removal.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use containerd_client::services::v1::CreateTaskRequest;
use nix::{sched, unistd::Pid};
use tokio::{sync::oneshot, task::JoinSet};
use tokio_util::sync::CancellationToken;

use crate::{
    Cgroup, Error, Image, Result, Sandbox, Spec, Stream,
    cgroup::{control::Control, oom::OomWatch, parent::Driver, rewrites::Watch},
    containerd::{NewContainer, request},
    egress::Link,
    error::{Context, blocking, warn_on_error},
    logs::{self, Logs},
    netns::Netns,
    oci::{self, Blueprint},
    process::Process,
    rootfs::Rootfs,
    runtime::Shared,
    sandbox::Live,
    state_dir,
    user::User,
};

const REMOVAL_TIMEOUT: Duration = Duration::from_secs(60);
const REMOVAL_RETRY: Duration = Duration::from_secs(2);
/// With no name server to ask, a lookup fails at once.
const NO_DNS: &str = "nameserver 127.0.0.1\noptions attempts:1\n";

/// Runs as a task of its own, so that it cleans up even if the caller has gone.
pub(crate) async fn run(
    shared: Arc<Shared>,
    image: Image,
    spec: Spec,
    started: oneshot::Sender<Result<Sandbox>>,
) {
    let mut container = Container::new(&shared);
    let live = match container.launch(&image, spec).await {
        Ok(live) => live,
        Err(error) => {
            container.kill().await;
            let _ = started.send(Err(error));
            return container.remove().await;
        }
    };
    let (unwanted, removed) = (shared.stopping.child_token(), CancellationToken::new());
    let _ = started.send(Ok(Sandbox {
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

/// All that has to be undone for one sandbox.
struct Container<'a> {
    shared: &'a Shared,
    id: String,
    dir: PathBuf,
    cgroup: Cgroup,
    cgroups_path: String,
    drains: JoinSet<()>,
    link: Option<Link>,
    cpuset_watch: Option<Watch>,
}

impl<'a> Container<'a> {
    fn new(shared: &'a Shared) -> Self {
        let id = shared.new_id();
        let (cgroup, cgroups_path) = shared.parent.child(&id);
        Self {
            shared,
            dir: shared.sandboxes_dir.join(&id),
            id,
            cgroup,
            cgroups_path,
            drains: JoinSet::new(),
            link: None,
            cpuset_watch: None,
        }
    }

    async fn launch(&mut self, image: &Image, spec: Spec) -> Result<Arc<Live>> {
        let shared = self.shared;
        spec.validate()?;
        let find_user = || Box::pin(find_user(shared, image, &spec));
        let user = image.0.user.get_or_try_init(find_user).await?;
        let logs = Arc::new(Logs::new(spec.log.clone()));
        let pid = Box::pin(self.create(image, &spec, user, &logs)).await?;

        let live = self
            .open(pid, &spec, logs)
            .context("take hold of the sandbox")?;
        if !spec.mounts.is_empty() {
            let (rootfs, mounts) = (Rootfs::of_process(pid)?, spec.mounts);
            blocking(move || mounts.iter().try_for_each(|mount| rootfs.fill(mount))).await?;
        }
        if let Some(egress) = &shared.egress {
            let link = self.link.insert(egress.new_link(live.logs.clone())?);
            link.connect(pid, live.netns.clone()).await?;
        }
        Box::pin(shared.containerd.start_task(&self.id)).await?;
        Ok(Arc::new(live))
    }

    /// Sets it up without running the image's code, and gives its first process.
    async fn create(
        &mut self,
        image: &Image,
        spec: &Spec,
        user: &User,
        logs: &Arc<Logs>,
    ) -> Result<u32> {
        let (shared, id) = (self.shared, self.id.clone());
        let containerd = &shared.containerd;
        let blueprint = Blueprint {
            id: &id,
            spec,
            image: &image.0.config,
            user,
            cgroups_path: &self.cgroups_path,
            dir: &self.dir,
            host: shared.host,
        };
        let container = NewContainer {
            id: &id,
            name: &spec.name,
            cgroup: self.cgroup.path(),
            systemd: shared.parent.driver == Driver::Systemd,
            spec: blueprint.to_json()?,
        };
        containerd.create_container(container).await?;

        let prepare = || {
            containerd.prepare_snapshot(request(containerd.new_snapshot(&id, &image.0.snapshot)))
        };
        let mut rootfs = match prepare().await {
            Err(error) if error.is_not_found() => {
                image.fetch_again(shared).await?;
                prepare().await?
            }
            prepared => prepared?,
        };
        // Otherwise each unmount flushes the whole of the node's disk.
        for mount in rootfs.iter_mut().filter(|mount| mount.r#type == "overlay") {
            if shared.volatile_overlays && !mount.options.iter().any(|option| option == "volatile")
            {
                mount.options.push("volatile".to_owned());
            }
        }

        let action = format!("write to {}", self.dir.display());
        self.write_etc(&image.0.request.tenant).context(&action)?;
        let task = CreateTaskRequest {
            container_id: id,
            rootfs,
            stdout: self.drain(Stream::Stdout, logs).context(&action)?,
            stderr: self.drain(Stream::Stderr, logs).context(&action)?,
            ..Default::default()
        };
        containerd.create_task(task).await?;
        // containerd's own number for it may be from another PID namespace.
        let pids = self
            .cgroup
            .processes()
            .context("list the sandbox's processes")?;
        let problem =
            "the sandbox has no process that the agent can see: it needs the host's PID namespace";
        pids.first()
            .copied()
            .ok_or_else(|| Error::Invalid(problem.to_owned()))
    }

    fn write_etc(&self, tenant: &str) -> io::Result<()> {
        let hosts = format!("127.0.0.1 localhost {}\n::1 localhost\n", self.id);
        let resolv_conf = match &self.shared.egress {
            Some(egress) => egress.resolv_conf(tenant),
            None => NO_DNS.to_owned(),
        };
        fs::create_dir_all(&self.dir)?;
        for (name, content) in [(oci::HOSTS, hosts), (oci::RESOLV_CONF, resolv_conf)] {
            fs::write(self.dir.join(name), content)?;
            fs::set_permissions(self.dir.join(name), Permissions::from_mode(0o644))?;
        }
        Ok(())
    }

    /// Starts to read a new pipe, and gives its path.
    fn drain(&mut self, stream: Stream, logs: &Arc<Logs>) -> io::Result<String> {
        let path = self.dir.join(stream.to_string());
        let (pipe, logs) = (logs::make_pipe(&path)?, logs.clone());
        self.drains
            .spawn(async move { logs.drain(stream, pipe).await });
        Ok(path.display().to_string())
    }

    fn open(&mut self, pid: u32, spec: &Spec, logs: Arc<Logs>) -> io::Result<Live> {
        follow_cpuset(pid)?;
        let control = Arc::new(Control::open(&self.cgroup, spec.cpus.clone())?);
        if let Some(rewrites) = &self.shared.rewrites {
            self.cpuset_watch = Some(rewrites.watch(&self.cgroup, &control)?);
        }
        Ok(Live {
            process: Process::open(pid)?,
            control,
            oom: OomWatch::open(&self.cgroup)?,
            netns: Netns::of_process(pid)?,
            sockets: self.shared.sockets.clone(),
            logs,
            killed: false.into(),
            exit: Default::default(),
        })
    }

    async fn kill(&self) {
        let cgroup = self.cgroup.clone();
        let _ = tokio::task::spawn_blocking(move || cgroup.kill()).await;
    }

    /// Keeps trying while containerd is away. At shutdown the sweep takes over.
    async fn remove(mut self) {
        self.cpuset_watch = None;
        let (shared, id) = (self.shared, &self.id);
        loop {
            let removal = Box::pin(shared.containerd.remove_container(id));
            match tokio::time::timeout(REMOVAL_TIMEOUT, removal).await {
                Ok(Ok(())) => break,
                Ok(Err(error)) => tracing::warn!(sandbox = id, "{error}"),
                Err(_) => tracing::warn!(sandbox = id, "containerd is slow to remove the sandbox"),
            }
            let pause = tokio::time::sleep(REMOVAL_RETRY);
            if shared.stopping.run_until_cancelled(pause).await.is_none() {
                break;
            }
        }
        if let Some(link) = self.link {
            link.remove().await;
        }
        warn_on_error(blocking(move || state_dir::remove_tree(&self.dir)).await);
    }
}

/// A name is looked up in a sandbox that never starts, which works with any
/// snapshotter and needs no mount of ours.
async fn find_user(shared: &Shared, image: &Image, spec: &Spec) -> Result<User> {
    let wanted = image.0.config.user().to_owned();
    if let Some(user) = User::without_lookup(&wanted) {
        return Ok(user);
    }
    let mut container = Container::new(shared);
    let user = async {
        // Any user may run runc itself, unlike the image's own program.
        let spec = Spec {
            command: vec!["/proc/self/exe".to_owned()],
            mounts: Vec::new(),
            ..spec.clone()
        };
        let logs = Arc::new(Logs::new(spec.log.clone()));
        let rootfs =
            Rootfs::of_process(container.create(image, &spec, &User::NOBODY, &logs).await?)?;
        blocking(move || {
            User::look_up(
                &wanted,
                &rootfs.read("/etc/passwd")?,
                &rootfs.read("/etc/group")?,
            )
        })
        .await
    };
    let user = user.await;
    container.kill().await;
    container.remove().await;
    user
}

/// Drops any affinity inherited from containerd, which would narrow every later cpuset.
fn follow_cpuset(pid: u32) -> nix::Result<()> {
    let mut all = sched::CpuSet::new();
    (0..sched::CpuSet::count()).try_for_each(|cpu| all.set(cpu))?;
    sched::sched_setaffinity(Pid::from_raw(pid.cast_signed()), &all)
}
