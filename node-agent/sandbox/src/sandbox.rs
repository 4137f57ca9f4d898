//! A running function, as its user sees it.

mod exec;
mod exit;
mod idle;
mod live;

use std::{io, net::Ipv4Addr, sync::Arc, time::Duration};

use nix::sys::signal::Signal;
use tokio::{
    net::{TcpListener, TcpStream},
    time::timeout,
};
use tokio_util::sync::{CancellationToken, DropGuard};

pub(crate) use self::{exec::ExecTarget, live::Live};
pub use self::{
    exec::{Exec, ExecOutput, TerminalSize},
    exit::Exit,
};
use crate::{
    Cgroup, Log, Result,
    cgroup::{
        control::{LONG_FREEZE, State},
        delay,
    },
    error::Context,
    init,
    rootfs::Rootfs,
    threads::blocking,
};

/// After longer, it is worth learning whether it still lives before a request is risked on it.
const BRIEF_FREEZE: Duration = Duration::from_millis(50);
/// Between SIGTERM and SIGKILL: enough for a JVM's shutdown hooks on a busy core.
const STOP_GRACE: Duration = Duration::from_secs(5);

/// A running function. Dropping it kills and removes it in the background.
pub struct Sandbox {
    live: Arc<Live>,
    exec_target: ExecTarget,
    removed: CancellationToken,
    unwanted: DropGuard,
}

impl Sandbox {
    /// Its supervisor removes it once it is `unwanted`, and then cancels `removed`.
    pub(crate) fn new(
        live: Arc<Live>,
        exec_target: ExecTarget,
        unwanted: CancellationToken,
        removed: CancellationToken,
    ) -> Self {
        Self {
            live,
            exec_target,
            removed,
            unwanted: unwanted.drop_guard(),
        }
    }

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
            let rootfs = Rootfs::of_process(live.process.id())?;
            // Only now is it sure that the number had not gone to another process.
            live.process.check().context("open the sandbox's files")?;
            rootfs.replace(&mount, &name, &content)
        })
        .await
    }

    /// Records the desired state without blocking, and says whether it needs [`Self::settle`].
    pub fn want(&self, state: State) -> bool {
        self.live.control.want(state)
    }

    /// If not, the kernel has no CPU quotas, and [`State::Throttled`] freezes it.
    pub fn can_throttle(&self) -> bool {
        self.live.control.has_quota
    }

    /// Writes the latest desired state. This blocks, and calls may race.
    pub fn settle(&self) -> io::Result<()> {
        self.live.control.settle()
    }

    /// Settles it for a call. After a long freeze, a supervisor such as gunicorn's finds its
    /// workers' heartbeats stale and kills them, which must happen before one takes the call.
    pub async fn wake(&self) -> Result<()> {
        let frozen_for = self.live.control.take_freeze();
        // Its full pace is on its way, and the request may as well wait for that in the socket.
        if frozen_for.is_none_or(|time| time < BRIEF_FREEZE) && !self.live.control.is_moving() {
            return Ok(());
        }
        self.live.settle().await?;
        if frozen_for >= Some(LONG_FREEZE) {
            self.wait_until_idle_if(|cgroup| {
                cgroup
                    .processes()
                    .is_ok_and(|all| init::has_workers(all.len()))
            })
            .await;
        }
        Ok(())
    }

    /// Waits for workers to load the function, or fail to, under a server that listens first.
    pub async fn finish_starting(&self) {
        idle::wait_for_workers(&self.live.cgroup, &self.live.control).await;
    }

    /// Waits a moment for it to finish whatever it is doing.
    pub async fn wait_until_idle(&self) {
        self.wait_until_idle_if(|_| true).await;
    }

    async fn wait_until_idle_if(&self, is_needed: fn(&Cgroup) -> bool) {
        let live = self.live.clone();
        let wait = move || is_needed(&live.cgroup).then(|| idle::wait(&live.cgroup, &live.control));
        let _ = tokio::task::spawn_blocking(wait).await;
    }

    /// Sends what it prints from now on to `log`. Lines on their way still go to the old one.
    /// In a hurry, that is not made sure of for a stream that has long been silent.
    pub fn switch_log(&self, log: Log, is_hurried: bool) {
        self.live.logs.switch(&log, is_hurried);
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

    /// Adds a line of our own to its log.
    pub fn log_notice(&self, text: &str) {
        self.live.logs.notice(text);
    }

    /// Of its first process. Once that has ended, another may have it.
    pub fn pid(&self) -> u32 {
        self.live.process.id()
    }

    pub fn last_log_lines(&self) -> Vec<String> {
        self.live.logs.last_lines()
    }

    /// Why its program never ran, if that is why it has exited.
    pub fn exec_failure(&self) -> Option<String> {
        init::failure(self.live.exit.get()?.code, &self.last_log_lines()).map(String::from)
    }

    /// What all of its processes have used so far.
    pub fn cpu_time(&self) -> io::Result<Duration> {
        self.live.control.cpu_time()
    }

    /// A running total of the time that it wanted a CPU and had none. It costs more to read.
    pub fn cpu_delay(&self) -> io::Result<Duration> {
        delay::cpu_delay(&self.live.cgroup)
    }

    /// Runs one more process in it. This waits while it is frozen.
    pub async fn exec(
        &self,
        command: &[String],
        terminal: Option<TerminalSize>,
    ) -> Result<(Exec, ExecOutput)> {
        self.exec_target.run(&self.live, command, terminal).await
    }

    /// Puts it in this state, with no thread of the caller's blocked.
    pub(crate) async fn enter(&self, state: State) -> Result<()> {
        self.live.enter(state).await
    }

    pub(crate) fn processes(&self) -> io::Result<Vec<u32>> {
        self.live.cgroup.processes()
    }

    /// Returns when nothing in it runs. It needs no help from containerd.
    pub async fn kill(&self) {
        self.live.kill().await;
    }

    /// Asks it to stop, and kills it after a grace.
    pub async fn stop(&self) {
        if self.live.heeds(Signal::SIGTERM).await {
            self.live.signal(Signal::SIGTERM).await;
            let _ = timeout(STOP_GRACE, self.live.process.exited()).await;
        }
        self.kill().await;
    }

    /// Removes all that it had. That goes on if this future is dropped.
    pub async fn remove(&self) {
        self.unwanted.token().cancel();
        self.removed.cancelled().await;
    }
}
