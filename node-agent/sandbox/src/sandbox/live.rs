//! Supervising and ending the processes of a sandbox.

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
use tokio::{net::TcpListener, sync::SetOnce, time::timeout};

use super::exit::{Exit, KILLED};
use crate::{
    Cgroup, Result,
    cgroup::{
        control::{Control, State},
        oom::{OomWatch, ParentKills},
    },
    error::Context,
    logs::Logs,
    netns::SocketSupply,
    process::{self, Process},
    threads::blocking,
};

/// A function may open many connections to us at once.
const BACKLOG: u32 = 256;
/// What containerd reports when it does not know either.
const UNKNOWN_CODE: u32 = 255;
/// How long the report of an exit waits for its code and last log lines.
const REPORT_TIMEOUT: Duration = Duration::from_secs(5);

/// The kernel's handles on a sandbox.
pub(crate) struct Live {
    pub(super) process: Process,
    pub(super) cgroup: Cgroup,
    pub(super) control: Arc<Control>,
    oom: OomWatch,
    parent_kills: ParentKills,
    pub(super) sockets: SocketSupply,
    pub(super) listeners: Mutex<HashMap<u16, TcpListener>>,
    pub(super) logs: Arc<Logs>,
    killed: AtomicBool,
    pub(super) exit: SetOnce<Exit>,
}

impl Live {
    pub(crate) fn open(
        process: Process,
        cgroup: &Cgroup,
        control: Arc<Control>,
        sockets: SocketSupply,
        logs: Arc<Logs>,
    ) -> io::Result<Self> {
        Ok(Self {
            process,
            cgroup: cgroup.clone(),
            control,
            oom: OomWatch::open(cgroup)?,
            parent_kills: ParentKills::from_now(cgroup),
            sockets,
            listeners: Mutex::default(),
            logs,
            killed: false.into(),
            exit: SetOnce::new(),
        })
    }

    pub(crate) async fn enter(&self, state: State) -> Result<()> {
        self.control.want(state);
        self.settle().await
    }

    pub(crate) async fn listen(&self, port: u16) -> io::Result<()> {
        let socket = self.sockets.take().await?;
        socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
        self.listeners.lock().insert(port, socket.listen(BACKLOG)?);
        Ok(())
    }

    /// Waits for it to end, or ends it when `stop` fires, and publishes how.
    pub(crate) async fn supervise(
        &self,
        stop: impl Future<Output = ()>,
        exit_code: impl Future<Output = Result<u32>>,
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
            timeout(REPORT_TIMEOUT, exit_code),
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

    pub(super) async fn kill(&self) {
        // Whoever sees it die may come here before `supervise` has looked for the cause.
        self.killed
            .fetch_or(!self.process.has_exited(), Ordering::Relaxed);
        // Its program would otherwise run from the thaw until its init has died.
        if !self.control.is_thawed() {
            let cgroup = self.cgroup.clone();
            let _ = tokio::task::spawn_blocking(move || cgroup.kill()).await;
        }
        self.signal(Signal::SIGKILL).await;
        self.process.exited().await;
    }

    /// Waiting for a signal that has no effect would only delay whoever needs the memory.
    pub(super) async fn heeds(&self, signal: Signal) -> bool {
        let init = self.process.id();
        let is_ignored =
            move || process::first_child(init).is_some_and(|it| process::ignores(it, signal));
        // The init blocks this one from the moment that it passes the others on.
        let ask = move || process::handles(init, Signal::SIGPIPE) && !is_ignored();
        tokio::task::spawn_blocking(ask).await.unwrap_or(true)
    }

    /// Signals its init, and thaws it.
    pub(super) async fn signal(&self, signal: Signal) {
        self.process.signal(signal);
        self.control.want_ending();
        // It fails only if the cgroup is gone.
        let _ = self.settle().await;
    }

    pub(super) async fn settle(&self) -> Result<()> {
        if self.control.is_settled() {
            return Ok(());
        }
        let control = self.control.clone();
        blocking(move || control.settle().context("pin or freeze the sandbox")).await
    }
}
