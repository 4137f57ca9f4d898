//! What containerd and the host hold for one sandbox.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use containerd_client::{services::v1::CreateTaskRequest, types};
use tokio::task::JoinSet;

use crate::{
    Cgroup, Error, Image, Result, Spec, Stream,
    cgroup::{
        control::Control,
        parent::{Driver, Parent},
        rewrites::{Rewrites, Watch},
    },
    containerd::{Containerd, containers::NewContainer, request},
    egress::{Egress, Link},
    error::{Context, warn_on_error},
    host::Host,
    ids::Ids,
    image::{Images, config::ImageConfig},
    init,
    logs::{self, Logs},
    netns::Netns,
    oci::{self, OciSpec},
    rootfs::Rootfs,
    sandbox::ExecTarget,
    shutdown::Shutdown,
    state_dir,
    sweep::sweep,
    threads::blocking,
    user::User,
    writable_root,
};

const REMOVAL_TIMEOUT: Duration = Duration::from_secs(60);
const REMOVAL_RETRY: Duration = Duration::from_secs(1);
/// With no name server to ask, a lookup fails at once.
const NO_DNS: &str = "nameserver 127.0.0.1\noptions attempts:1\n";

/// What all containers of one run have in common.
pub(crate) struct Containers {
    containerd: Containerd,
    ids: Ids,
    shutdown: Shutdown,
    images: Arc<Images>,
    egress: Option<Arc<Egress>>,
    parent: Parent,
    rewrites: Option<Arc<Rewrites>>,
    host: Host,
    /// Holds a folder for each.
    dir: PathBuf,
    init: PathBuf,
}

/// All that has to be undone for one sandbox.
pub(crate) struct Container {
    common: Arc<Containers>,
    id: String,
    dir: PathBuf,
    cgroup: Cgroup,
    cgroups_path: String,
    drains: JoinSet<()>,
    link: Option<Link>,
    cpuset_watch: Option<Watch>,
}

impl Containers {
    /// Removes what an earlier run left behind.
    pub(crate) async fn open(
        state_dir: &Path,
        parent: Parent,
        containerd: &Containerd,
        images: Arc<Images>,
        ids: &Ids,
        shutdown: &Shutdown,
    ) -> Result<Self> {
        let (dir, init) = (state_dir.join("sandboxes"), state_dir.join("init"));
        sweep(containerd, &parent, &dir).await?;
        init::install(&init)?;
        let rewrites = (parent.driver == Driver::Systemd).then(Rewrites::start);
        Ok(Self {
            containerd: containerd.clone(),
            ids: ids.clone(),
            shutdown: shutdown.clone(),
            images,
            egress: None,
            host: Host::inspect(parent.driver != Driver::Private)?,
            rewrites: rewrites.transpose().context("watch cpusets")?,
            parent,
            dir,
            init,
        })
    }

    pub(crate) fn with_egress(self, egress: Option<Arc<Egress>>) -> Self {
        Self { egress, ..self }
    }

    /// Does for another runtime what runc does itself.
    pub(crate) async fn prepare_for_other_runtimes(&self) -> Result<()> {
        (self.parent.fill_cpuset()).context("make the sandboxes' cpuset")?;
        init::allow_execution(&self.containerd.socket, &self.init).await
    }

    /// An unused path, which the next sweep removes if nothing else does.
    pub(crate) fn scratch_path(&self) -> PathBuf {
        self.dir.join(self.ids.next())
    }

    /// Removes all that remain, as far as it can in this time.
    pub(crate) async fn close(&self, patience: Duration) {
        let sweep = sweep(&self.containerd, &self.parent, &self.dir);
        match tokio::time::timeout(patience, sweep).await {
            Ok(swept) => warn_on_error(swept),
            Err(_) => tracing::warn!("containerd does not answer; the next run will clean up"),
        }
        init::remove(&self.init);
    }
}

impl Container {
    pub(crate) fn new(common: &Arc<Containers>) -> Self {
        let id = common.ids.next();
        let (cgroup, cgroups_path) = common.parent.child(&id);
        Self {
            common: common.clone(),
            dir: common.dir.join(&id),
            id,
            cgroup,
            cgroups_path,
            drains: JoinSet::new(),
            link: None,
            cpuset_watch: None,
        }
    }

    pub(crate) fn cgroup(&self) -> &Cgroup {
        &self.cgroup
    }

    /// Sets it up without running the image's code, and gives its first process. With no image,
    /// its root is empty.
    pub(crate) async fn create(
        &mut self,
        image: Option<&Image>,
        spec: &Spec,
        user: &User,
        logs: &Arc<Logs>,
    ) -> Result<u32> {
        let (common, id) = (self.common.clone(), self.id.clone());
        let containerd = &common.containerd;
        let no_config = ImageConfig::default();
        let oci_spec = OciSpec {
            id: &id,
            spec,
            image: image.map_or(&no_config, Image::config),
            user,
            cgroups_path: &self.cgroups_path,
            dir: &self.dir,
            init: &common.init,
            host: common.host,
        };
        let container = NewContainer {
            id: &id,
            name: &spec.name,
            cgroup: self.cgroup.path(),
            systemd: common.parent.driver == Driver::Systemd,
            runtime: spec.runtime.as_ref(),
            spec: oci_spec.to_json()?,
        };
        containerd.create_container(container).await?;

        let mut rootfs = self.prepare_rootfs(image).await?;

        let action = format!("write to {}", self.dir.display());
        let tenant = image.map_or("", Image::tenant);
        self.write_etc(tenant).context(&action)?;
        if *user == User::ROOT {
            let (socket, bytes) = (&containerd.socket, spec.memory / 2);
            rootfs = writable_root::lay_over(socket, &self.dir, rootfs, bytes).await?;
        }
        let task = CreateTaskRequest {
            container_id: id,
            rootfs,
            stdout: self.drain(Stream::Stdout, logs).context(&action)?,
            stderr: self.drain(Stream::Stderr, logs).context(&action)?,
            ..Default::default()
        };
        let task = containerd.create_task(task).await?;
        self.release_root().await?;
        // containerd's own number for it may be from another PID namespace.
        let pids = self
            .cgroup
            .processes()
            .context("list the sandbox's processes")?;
        let problem =
            "the sandbox has no process that the agent can see: it needs the host's PID namespace";
        let found = match pids[..] {
            [only] => Some(only),
            // Another runtime may keep helpers beside it.
            _ => pids.into_iter().find(|&pid| is_also_known_as(pid, task)),
        };
        found.ok_or_else(|| Error::Invalid(problem.to_owned()))
    }

    /// Under a runtime with a kernel of its own, the root of `pid` is not the function's.
    pub(crate) fn files(&self, pid: u32) -> Result<Rootfs> {
        let rootfs = Rootfs::of_process(pid)?;
        if rootfs.shows(&format!("/etc/{}", oci::HOSTS), &self.dir.join(oci::HOSTS)) {
            return Ok(rootfs);
        }
        let problem = "the agent cannot put files in a sandbox under this runtime, \
            so the function can have no mounts";
        Err(Error::Invalid(problem.to_owned()))
    }

    /// Undoes what systemd writes to its cgroup, where that manages it.
    pub(crate) fn guard_cpuset(&mut self, control: &Arc<Control>) -> io::Result<()> {
        if let Some(rewrites) = &self.common.rewrites {
            self.cpuset_watch = Some(rewrites.watch(&self.cgroup, control)?);
        }
        Ok(())
    }

    /// Gives it a way out, if this node has egress.
    pub(crate) async fn connect(
        &mut self,
        tenant: &str,
        pid: u32,
        netns: Netns,
        logs: Arc<Logs>,
    ) -> Result<()> {
        let Some(egress) = &self.common.egress else {
            return Ok(());
        };
        let link = self.link.insert(egress.new_link(tenant)?);
        link.connect(pid, netns, logs).await
    }

    /// Runs its program.
    pub(crate) async fn start(&self) -> Result<()> {
        self.common.containerd.start_task(&self.id).await
    }

    pub(crate) async fn exit_code(&self) -> Result<u32> {
        let containerd = &self.common.containerd;
        let wait = || containerd.wait_task(&self.id);
        containerd.despite_restarts(wait).await
    }

    /// Ready once all of its output has been read.
    pub(crate) fn drained(&mut self) -> impl Future<Output = Vec<()>> + use<> {
        std::mem::take(&mut self.drains).join_all()
    }

    pub(crate) fn exec_target(&self) -> ExecTarget {
        let (containerd, ids) = (self.common.containerd.clone(), self.common.ids.clone());
        ExecTarget::new(containerd, ids, self.id.clone(), self.dir.clone())
    }

    async fn release_root(&self) -> Result<()> {
        writable_root::release(&self.common.containerd.socket, vec![self.dir.clone()]).await
    }

    async fn prepare_rootfs(&self, image: Option<&Image>) -> Result<Vec<types::Mount>> {
        let containerd = &self.common.containerd;
        let prepare = || {
            let snapshot = containerd.new_snapshot(&self.id, image.map_or("", Image::snapshot));
            containerd.prepare_snapshot(request(snapshot))
        };
        let mut rootfs = match (prepare().await, image) {
            (Err(error), Some(image)) if error.is_not_found() => {
                self.common.images.fetch_again(image).await?;
                prepare().await?
            }
            (prepared, _) => prepared?,
        };
        // Otherwise each unmount flushes the whole of the node's disk.
        for mount in &mut rootfs {
            let is_volatile = mount.options.iter().any(|name| name.ends_with("volatile"));
            if mount.r#type == "overlay" && self.common.host.has_volatile_overlays && !is_volatile {
                mount.options.push("volatile".to_owned());
            }
        }
        Ok(rootfs)
    }

    fn write_etc(&self, tenant: &str) -> io::Result<()> {
        let hosts = format!("127.0.0.1 localhost {}\n::1 localhost\n", self.id);
        let resolv_conf = match &self.common.egress {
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

    pub(crate) async fn kill(&self) {
        let cgroup = self.cgroup.clone();
        let _ = tokio::task::spawn_blocking(move || cgroup.kill()).await;
    }

    /// Keeps trying while containerd is away. At shutdown the sweep takes over.
    pub(crate) async fn remove(mut self) {
        self.cpuset_watch = None;
        let (common, id) = (&self.common, &self.id);
        loop {
            let removal = Box::pin(common.containerd.remove_container(id));
            match tokio::time::timeout(REMOVAL_TIMEOUT, removal).await {
                Ok(Ok(())) => break,
                Ok(Err(error)) => tracing::warn!(sandbox = id, "{error}"),
                Err(_) => tracing::warn!(sandbox = id, "containerd is slow to remove the sandbox"),
            }
            let pause = async {
                tokio::time::sleep(REMOVAL_RETRY).await;
                common.containerd.ready().await;
            };
            if common
                .shutdown
                .signal()
                .run_until_cancelled(pause)
                .await
                .is_none()
            {
                break;
            }
        }
        // runc leaves it if containerd died in the middle of a start.
        warn_on_error(common.parent.remove_child(&self.cgroup).await);
        warn_on_error(self.release_root().await);
        if let Some(link) = self.link {
            link.remove().await;
        }
        warn_on_error(blocking(move || state_dir::remove_tree(&self.dir)).await);
    }
}

/// Whether a process has the number `other` in one of its PID namespaces.
fn is_also_known_as(pid: u32, other: u32) -> bool {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let mut lines = status.lines();
    let numbers = lines.find_map(|line| line.strip_prefix("NSpid:"));
    let mut numbers = numbers.unwrap_or_default().split_whitespace();
    numbers.any(|number| number.parse() == Ok(other))
}
