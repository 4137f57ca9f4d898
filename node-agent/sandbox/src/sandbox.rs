use std::{
    collections::HashMap,
    io,
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use nix::sys::signal::Signal;
use parking_lot::Mutex;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::SetOnce,
    time::timeout,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    Cgroup, CpuSet, Log, Result,
    cgroup::{
        control::Control,
        oom::{OomWatch, ParentKills},
    },
    containerd::Containerd,
    error::{Context, blocking},
    logs::Logs,
    netns::SocketSupply,
    process::{self, Process},
    rest,
    rootfs::Rootfs,
};

/// A function may open many connections to us at once.
const BACKLOG: u32 = 256;
/// After longer, it is worth learning whether it still lives before a request is risked on it.
const BRIEF_FREEZE: Duration = Duration::from_millis(50);
/// The shortest silence for which a supervisor gives up on a worker.
const LONG_FREEZE: Duration = Duration::from_secs(1);
/// CPU time after it listens. Past these, what keeps it busy is taken for background work.
const TIME_TO_FORK: Duration = Duration::from_millis(50);
const TIME_TO_LOAD: Duration = Duration::from_secs(10);
/// Between SIGTERM and SIGKILL: enough for a JVM's shutdown hooks on a busy core.
const STOP_GRACE: Duration = Duration::from_secs(5);
/// The same where nothing shows that the signal will be heard.
const SHORT_STOP_GRACE: Duration = Duration::from_millis(500);
const KILLED: u32 = 128 + Signal::SIGKILL as u32;
/// What containerd reports when it does not know either.
const UNKNOWN_CODE: u32 = 255;
/// How long the news of an exit waits for its code and last log lines.
const REPORT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Running(CpuSet),
    Frozen,
    /// Held to a small share of the CPU that it last ran on.
    Throttled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit {
    /// As a shell gives it: 128 plus the number of a fatal signal.
    pub code: u32,
    pub out_of_memory: bool,
}

impl Exit {
    pub fn is_sigkill(&self) -> bool {
        self.code == KILLED
    }
}

/// A running function. Dropping it kills and removes it in the background.
pub struct Sandbox {
    pub(crate) live: Arc<Live>,
    pub(crate) removed: CancellationToken,
    pub(crate) unwanted: DropGuard,
}

/// The kernel's handles on a sandbox.
pub(crate) struct Live {
    pub(crate) process: Process,
    pub(crate) cgroup: Cgroup,
    pub(crate) control: Arc<Control>,
    pub(crate) oom: OomWatch,
    pub(crate) parent_kills: ParentKills,
    pub(crate) sockets: SocketSupply,
    /// The number of `process`, for as long as that lives.
    pub(crate) pid: u32,
    pub(crate) listeners: Mutex<HashMap<u16, TcpListener>>,
    pub(crate) logs: Arc<Logs>,
    pub(crate) killed: AtomicBool,
    pub(crate) exit: SetOnce<Exit>,
}

impl Sandbox {
    /// Connects to loopback inside it.
    pub async fn connect(&self, port: u16) -> io::Result<TcpStream> {
        let socket = self.live.sockets.take().await?;
        socket.connect((Ipv4Addr::LOCALHOST, port).into()).await
    }

    /// One of the listeners that its spec asked for.
    pub fn take_listener(&self, port: u16) -> Option<TcpListener> {
        self.live.listeners.lock().remove(&port)
    }

    /// Swaps a file in one of its mounts, frozen or not. A reader gets the old one or the new.
    pub async fn replace_file(&self, mount: String, name: String, content: Vec<u8>) -> Result<()> {
        let live = self.live.clone();
        blocking(move || {
            let rootfs = Rootfs::of_process(live.pid)?;
            // Only now is it sure that the number had not gone to another process.
            live.process.check().context("open the sandbox's files")?;
            rootfs.replace(&mount, &name, &content)
        })
        .await
    }

    /// Records a wish without blocking, and says whether it needs [`Self::settle`].
    pub fn want(&self, state: State) -> bool {
        self.live.control.want(state)
    }

    /// Makes the latest wish true. This blocks, and calls may race.
    pub fn settle(&self) -> io::Result<()> {
        self.live.control.settle()
    }

    /// Settles it for a call. After a long freeze, a supervisor such as gunicorn's finds its
    /// workers' heartbeats stale and kills them, which must happen before one takes the call.
    pub async fn wake(&self) -> Result<()> {
        let frozen_for = self.live.control.take_freeze();
        // Its thaw is on its way, and the request may as well wait for it in the socket.
        if frozen_for.is_some_and(|time| time < BRIEF_FREEZE) && !self.live.control.is_moving() {
            return Ok(());
        }
        self.live.settle().await?;
        if frozen_for >= Some(LONG_FREEZE) {
            self.rest_if(|cgroup| cgroup.processes().is_ok_and(|all| all.len() > 1))
                .await;
        }
        Ok(())
    }

    /// Waits for workers to load the function, or fail to, under a server that listens first.
    pub async fn finish_starting(&self) {
        let began = self.cpu_time().unwrap_or_default();
        let mut allowance = TIME_TO_FORK;
        loop {
            let cgroup = self.live.cgroup.clone();
            let look = tokio::task::spawn_blocking(move || {
                let all = cgroup.processes().unwrap_or_default();
                (all.len(), all.into_iter().any(process::is_runnable))
            });
            let Ok((processes, true)) = look.await else {
                return;
            };
            if processes > 1 {
                allowance = TIME_TO_LOAD;
            }
            if !self.cpu_time().is_ok_and(|used| used < began + allowance) {
                return;
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    /// Waits a moment for it to finish whatever it is doing.
    pub async fn rest(&self) {
        self.rest_if(|_| true).await;
    }

    async fn rest_if(&self, is_needed: fn(&Cgroup) -> bool) {
        let live = self.live.clone();
        let wait = move || is_needed(&live.cgroup).then(|| rest::wait(&live.cgroup, &live.control));
        let _ = tokio::task::spawn_blocking(wait).await;
    }

    /// Sends what it prints from now on to `log`. Lines on their way still go to the old one.
    pub fn switch_log(&self, log: Log) {
        self.live.logs.switch(&log);
    }

    /// Returns once it has ended and its last log lines are in.
    pub async fn exited(&self) -> Exit {
        *self.live.exit.wait().await
    }

    /// Returns as soon as its program has ended, which is before we know how.
    pub async fn stopped(&self) {
        self.live.process.exited().await;
    }

    pub fn has_exited(&self) -> bool {
        self.live.exit.initialized()
    }

    pub fn last_log_lines(&self) -> Vec<String> {
        self.live.logs.last_lines()
    }

    /// What all of its processes have used so far.
    pub fn cpu_time(&self) -> io::Result<Duration> {
        self.live.control.cpu_time()
    }

    /// Returns when nothing in it runs. It needs no help from containerd.
    pub async fn kill(&self) {
        self.live.kill().await;
    }

    /// Asks it to stop, and kills it after a grace.
    pub async fn stop(&self) {
        if let Some(grace) = self.live.stop_grace().await {
            self.live.signal(Signal::SIGTERM).await;
            let _ = timeout(grace, self.live.process.exited()).await;
        }
        self.kill().await;
    }

    /// Removes all that it had. That goes on if this future is dropped.
    pub async fn remove(&self) {
        self.unwanted.token().cancel();
        self.removed.cancelled().await;
    }
}

impl Live {
    pub(crate) async fn listen(&self, port: u16) -> io::Result<()> {
        let socket = self.sockets.take().await?;
        socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
        self.listeners.lock().insert(port, socket.listen(BACKLOG)?);
        Ok(())
    }

    /// Waits for it to end, or ends it when `stop` fires, and publishes how.
    pub(crate) async fn supervise(
        &self,
        containerd: &Containerd,
        id: &str,
        stop: impl Future<Output = ()>,
        logs_drained: impl Future,
    ) {
        let seen_oom = tokio::select! {
            () = self.process.exited() => false,
            () = stop => false,
            // Losing a child leaves a server half alive, so the whole sandbox goes.
            () = self.oom.killed() => true,
        };
        let counted_oom = self.oom.has_killed();
        let killed_by_us = self.killed.load(Ordering::Relaxed);
        self.kill().await;
        self.logs.detach();
        let (code, _) = tokio::join!(
            timeout(
                REPORT_TIMEOUT,
                containerd.despite_restarts(|| containerd.wait_task(id))
            ),
            timeout(REPORT_TIMEOUT, logs_drained),
        );
        let code = code.ok().and_then(Result::ok).unwrap_or(UNKNOWN_CODE);
        // systemd removes an empty cgroup at once, counters and all. Then a
        // SIGKILL that we did not send and the parent's count are all the evidence.
        let looks_like_oom = |_| code == KILLED && !killed_by_us && !self.parent_kills.are_none();
        let out_of_memory = seen_oom || counted_oom.unwrap_or_else(looks_like_oom);
        let _ = self.exit.set(Exit {
            code,
            out_of_memory,
        });
    }

    pub(crate) async fn kill(&self) {
        self.killed.store(true, Ordering::Relaxed);
        self.signal(Signal::SIGKILL).await;
        self.process.exited().await;
    }

    /// The kernel drops a signal that a namespace's first process does not handle,
    /// and a grace would then only delay whoever needs the memory.
    async fn stop_grace(&self) -> Option<Duration> {
        let (cgroup, first) = (self.cgroup.clone(), self.process.id());
        let ask = move || match cgroup.processes().as_deref() {
            _ if process::handles(first, Signal::SIGTERM) => Some(STOP_GRACE),
            Ok([_]) => None,
            _ if process::awaits_signals(first) => Some(STOP_GRACE),
            _ => Some(SHORT_STOP_GRACE),
        };
        let answer = tokio::task::spawn_blocking(ask).await;
        answer.unwrap_or(Some(SHORT_STOP_GRACE))
    }

    /// Signals before thawing, so that a killed function runs no further.
    async fn signal(&self, signal: Signal) {
        self.process.signal(signal);
        self.control.want_ending();
        // It fails only if the cgroup is gone.
        let _ = self.settle().await;
    }

    pub(crate) async fn settle(&self) -> Result<()> {
        if self.control.is_settled() {
            return Ok(());
        }
        let control = self.control.clone();
        blocking(move || control.settle().context("pin or freeze the sandbox")).await
    }
}
