//! A containerd of our own, in its own mount and PID namespaces.
//!
//! It sees a `/run/containerd` that is not the host's. When its first process
//! dies, as it does with us, the kernel ends every shim and sandbox and drops
//! every mount.

use std::{
    fs::{self, File},
    io,
    os::{
        fd::AsRawFd,
        unix::{fs::symlink, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use nix::{
    mount::{MsFlags, mount},
    sched::{CloneFlags, unshare},
    sys::{prctl, signal::Signal, statfs},
};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Error, Result,
    error::{Context, warn_on_error},
    process::Process,
    program, state_dir,
    threads::blocking,
};

const START_TIMEOUT: Duration = Duration::from_secs(120);
const STOP_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_LOG_BYTES: u64 = 4 << 20;
const NONE: Option<&str> = None;

/// The shell reaps orphaned shims, and restarts a containerd that once worked.
const INIT: &str = "while containerd --config /run/containerd/config.toml
[ -e /run/containerd/started ]; do sleep 1; done";

pub struct PrivateContainerd {
    state_dir: PathBuf,
    socket: PathBuf,
    init: Process,
    _log_trimmer: AbortOnDropHandle<()>,
    _lock: File,
}

impl PrivateContainerd {
    /// Starts it with no images, whatever an earlier run left in `state_dir`.
    pub async fn start(state_dir: impl AsRef<Path>) -> Result<Self> {
        let state_dir = state_dir::create(state_dir.as_ref())?;
        for program in [program::CONTAINERD, program::SHIM, program::RUNC] {
            program.find()?;
        }
        let lock = state_dir::lock(&state_dir, "containerd.lock")?;
        clear(&state_dir).await?;
        let pid = spawn(state_dir.join("containerd")).await?;
        let trimmer = tokio::spawn(trim_log(state_dir.join("containerd/log")));
        let this = Self {
            state_dir,
            // Short enough for a socket, however long the state directory's path is.
            socket: format!("/proc/{pid}/root/run/containerd/containerd.sock").into(),
            init: Process::open(pid).context("watch containerd")?,
            _log_trimmer: AbortOnDropHandle::new(trimmer),
            _lock: lock,
        };
        match this.wait_until_ready().await {
            Ok(()) => Ok(this),
            Err(error) => {
                this.stop().await;
                Err(error)
            }
        }
    }

    pub fn socket(&self) -> &Path {
        &self.socket
    }

    /// Ends containerd and all that it runs, and removes its files.
    pub async fn stop(self) {
        self.init.signal(Signal::SIGKILL);
        let _ = tokio::time::timeout(STOP_TIMEOUT, self.init.exited()).await;
        warn_on_error(clear(&self.state_dir).await);
    }

    async fn wait_until_ready(&self) -> Result<()> {
        let channel = super::channel(&self.socket);
        let answers = super::snapshotter_once_ready(&channel);
        let problem = tokio::select! {
            _ = answers => return self.mark_started().context("publish containerd's socket"),
            () = self.init.exited() => "it exited",
            () = tokio::time::sleep(START_TIMEOUT) => "it did not answer in time",
        };
        let log = fs::read_to_string(self.state_dir.join("containerd/log")).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        let last = lines[lines.len().saturating_sub(5)..].join("\n");
        Err(Error::Program {
            program: "containerd",
            output: format!("{problem}; its log ends:\n{last}"),
        })
    }

    fn mark_started(&self) -> io::Result<()> {
        fs::write(self.socket.with_file_name("started"), "")?;
        symlink(&self.socket, self.state_dir.join("containerd.sock"))
    }
}

impl Drop for PrivateContainerd {
    fn drop(&mut self) {
        self.init.signal(Signal::SIGKILL);
    }
}

async fn clear(state_dir: &Path) -> Result<()> {
    let _ = fs::remove_file(state_dir.join("containerd.sock"));
    let dir = state_dir.join("containerd");
    blocking(move || state_dir::remove_tree(&dir)).await
}

/// Each sandbox's shim adds to the log, whatever its level.
async fn trim_log(path: PathBuf) {
    loop {
        tokio::time::sleep(Duration::from_secs(60)).await;
        let metadata = tokio::fs::metadata(&path).await;
        if metadata.is_ok_and(|log| log.len() > MAX_LOG_BYTES) {
            let _ = tokio::fs::write(&path, "").await;
        }
    }
}

/// The new namespaces and the parent-death signal both belong to a thread, so
/// one is kept for them.
async fn spawn(dir: PathBuf) -> Result<u32> {
    let (spawned, pid) = oneshot::channel();
    let keeper = move || match enter_namespaces(&dir).and_then(|()| spawn_init(&dir)) {
        Ok(mut init) => {
            let _ = spawned.send(Ok(init.id()));
            let _ = init.wait();
        }
        Err(error) => drop(spawned.send(Err(error))),
    };
    let action = "start containerd in its own namespaces";
    let thread = thread::Builder::new().name("containerd".to_owned());
    thread.spawn(keeper).context(action)?;
    let pid = pid.await.map_err(io::Error::other).flatten();
    pid.context(action)
}

fn enter_namespaces(dir: &Path) -> io::Result<()> {
    let root = dir.join("root");
    fs::create_dir_all(&root)?;
    unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWPID)?;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)?;
    replace_run()?;

    let inside = Path::new("/run/containerd");
    bind_dir(&root, &inside.join("root"))?;
    // overlayfs cannot be stacked on itself, as it would be inside a container.
    let stacked = statfs::statfs(&root)?.filesystem_type() == statfs::OVERLAYFS_SUPER_MAGIC;
    let snapshotter = if stacked { "native" } else { "overlayfs" };
    // In memory, the databases cost a cold start no disk flush, and keep the
    // functions' environments off the disk.
    for (plugin, database) in [
        ("metadata.v1.bolt".to_owned(), "meta.db"),
        (format!("snapshotter.v1.{snapshotter}"), "metadata.db"),
    ] {
        let plugin_dir = root.join(format!("io.containerd.{plugin}"));
        fs::create_dir(&plugin_dir)?;
        symlink(inside.join(database), plugin_dir.join(database))?;
    }
    let config = include_str!("private.toml").replace("SNAPSHOTTER", snapshotter);
    fs::write(inside.join("config.toml"), config)
}

/// Swaps `/run` for a copy without `containerd`, where shims and runc insist on
/// keeping their state.
fn replace_run() -> io::Result<()> {
    let host_run = File::open("/run")?;
    let tmpfs = Some("tmpfs");
    mount(tmpfs, "/run", tmpfs, MsFlags::MS_NOSUID, Some("mode=755"))?;
    for entry in fs::read_dir(format!("/proc/self/fd/{}", host_run.as_raw_fd()))? {
        let entry = entry?;
        let copy = Path::new("/run").join(entry.file_name());
        if entry.file_name() != "containerd" && entry.path().is_dir() {
            match bind_dir(&entry.path(), &copy) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                result => result?,
            }
        }
    }
    Ok(())
}

fn bind_dir(source: &Path, target: &Path) -> io::Result<()> {
    fs::create_dir_all(target)?;
    let flags = MsFlags::MS_BIND | MsFlags::MS_REC;
    Ok(mount(Some(source), target, NONE, flags, NONE)?)
}

fn spawn_init(dir: &Path) -> io::Result<Child> {
    let log = File::options()
        .create(true)
        .append(true)
        .open(dir.join("log"))?;
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", INIT])
        .env("PATH", program::search_path())
        .env_remove("NOTIFY_SOCKET")
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log)
        // Ctrl-C is for us, who still need containerd to shut down.
        .process_group(0);
    let prepare = || {
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
        Ok(mount(Some("proc"), "/proc", Some("proc"), flags, NONE)?)
    };
    // SAFETY: `prepare` makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(prepare) }.spawn()
}
