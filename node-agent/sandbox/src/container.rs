//! What containerd and the host hold for one sandbox.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use containerd_client::{services::v1::CreateTaskRequest, types};
use tokio::task::JoinSet;

use crate::{
    Cgroup, Error, Image, Result, Spec, Stream,
    cgroup::{parent::Driver, rewrites::Watch},
    containerd::{containers::NewContainer, request},
    egress::Link,
    error::{Context, warn_on_error},
    image::config::ImageConfig,
    logs::{self, Logs},
    oci::{self, OciSpec},
    rootfs::Rootfs,
    runtime::Shared,
    state_dir,
    threads::blocking,
    user::User,
    writable_root,
};

const REMOVAL_TIMEOUT: Duration = Duration::from_secs(60);
const REMOVAL_RETRY: Duration = Duration::from_secs(1);
/// With no name server to ask, a lookup fails at once.
const NO_DNS: &str = "nameserver 127.0.0.1\noptions attempts:1\n";

/// All that has to be undone for one sandbox.
pub(crate) struct Container {
    pub(crate) shared: Arc<Shared>,
    pub(crate) id: String,
    dir: PathBuf,
    pub(crate) cgroup: Cgroup,
    cgroups_path: String,
    pub(crate) drains: JoinSet<()>,
    pub(crate) link: Option<Link>,
    pub(crate) cpuset_watch: Option<Watch>,
}

impl Container {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        let id = shared.new_id();
        let (cgroup, cgroups_path) = shared.parent.child(&id);
        Self {
            dir: shared.sandboxes_dir.join(&id),
            shared,
            id,
            cgroup,
            cgroups_path,
            drains: JoinSet::new(),
            link: None,
            cpuset_watch: None,
        }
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
        let (shared, id) = (self.shared.clone(), self.id.clone());
        let containerd = &shared.containerd;
        let no_config = ImageConfig::default();
        let oci_spec = OciSpec {
            id: &id,
            spec,
            image: image.map_or(&no_config, |it| &it.0.config),
            user,
            cgroups_path: &self.cgroups_path,
            dir: &self.dir,
            init: &shared.init,
            host: shared.host,
        };
        let container = NewContainer {
            id: &id,
            name: &spec.name,
            cgroup: self.cgroup.path(),
            systemd: shared.parent.driver == Driver::Systemd,
            runtime: spec.runtime.as_ref(),
            spec: oci_spec.to_json()?,
        };
        containerd.create_container(container).await?;

        let mut rootfs = self.prepare_rootfs(image).await?;

        let action = format!("write to {}", self.dir.display());
        let tenant = image.map_or("", |it| &it.0.request.tenant);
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

    async fn release_root(&self) -> Result<()> {
        writable_root::release(&self.shared.containerd.socket, vec![self.dir.clone()]).await
    }

    async fn prepare_rootfs(&self, image: Option<&Image>) -> Result<Vec<types::Mount>> {
        let containerd = &self.shared.containerd;
        let prepare = || {
            let snapshot = containerd.new_snapshot(&self.id, image.map_or("", |it| &it.0.snapshot));
            containerd.prepare_snapshot(request(snapshot))
        };
        let mut rootfs = match (prepare().await, image) {
            (Err(error), Some(image)) if error.is_not_found() => {
                image.fetch_again(&self.shared).await?;
                prepare().await?
            }
            (prepared, _) => prepared?,
        };
        // Otherwise each unmount flushes the whole of the node's disk.
        for mount in &mut rootfs {
            let is_volatile = mount.options.iter().any(|name| name.ends_with("volatile"));
            if mount.r#type == "overlay" && self.shared.volatile_overlays && !is_volatile {
                mount.options.push("volatile".to_owned());
            }
        }
        Ok(rootfs)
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

    pub(crate) async fn kill(&self) {
        let cgroup = self.cgroup.clone();
        let _ = tokio::task::spawn_blocking(move || cgroup.kill()).await;
    }

    /// Keeps trying while containerd is away. At shutdown the sweep takes over.
    pub(crate) async fn remove(mut self) {
        self.cpuset_watch = None;
        let (shared, id) = (&self.shared, &self.id);
        loop {
            let removal = Box::pin(shared.containerd.remove_container(id));
            match tokio::time::timeout(REMOVAL_TIMEOUT, removal).await {
                Ok(Ok(())) => break,
                Ok(Err(error)) => tracing::warn!(sandbox = id, "{error}"),
                Err(_) => tracing::warn!(sandbox = id, "containerd is slow to remove the sandbox"),
            }
            let pause = async {
                tokio::time::sleep(REMOVAL_RETRY).await;
                shared.containerd.ready().await;
            };
            if shared.stopping.run_until_cancelled(pause).await.is_none() {
                break;
            }
        }
        // runc leaves it if containerd died in the middle of a start.
        warn_on_error(shared.parent.remove_child(&self.cgroup).await);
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
