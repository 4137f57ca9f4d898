//! One more process in a sandbox, confined as its first is. It ends with the sandbox.

use std::{io, path::PathBuf, time::Duration};

use containerd_client::services::v1::{self as api, ExecProcessRequest};
use nix::{libc, sys::stat::Mode, unistd::mkfifo};
use prost_types::Any;
use serde_json::{Value, json};
use tokio::{net::unix::pipe, time::sleep};

use super::live::Live;
use crate::{
    Error, Result, Stream,
    containerd::{Containerd, request},
    error::Context,
    ids::Ids,
    logs::make_pipe,
    process::follow_cpuset,
    threads::blocking,
};

const POLL_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Clone, Copy)]
pub struct TerminalSize {
    pub columns: u32,
    pub rows: u32,
}

/// The container in which commands run.
#[derive(Clone)]
pub(crate) struct ExecTarget {
    containerd: Containerd,
    ids: Ids,
    container_id: String,
    /// The sandbox's folder, which goes with it.
    dir: PathBuf,
}

pub struct Exec {
    target: ExecTarget,
    exec_id: String,
}

/// Under a terminal, everything comes on `stdout`.
pub struct ExecOutput {
    pub stdout: pipe::Receiver,
    pub stderr: Option<pipe::Receiver>,
}

impl ExecTarget {
    pub(crate) fn new(
        containerd: Containerd,
        ids: Ids,
        container_id: String,
        dir: PathBuf,
    ) -> Self {
        Self {
            containerd,
            ids,
            container_id,
            dir,
        }
    }

    pub(super) async fn run(
        &self,
        live: &Live,
        command: &[String],
        terminal: Option<TerminalSize>,
    ) -> Result<(Exec, ExecOutput)> {
        let first = self.containerd.first_process(&self.container_id).await?;
        let process = in_place_of(first, command, terminal);
        let started = loop {
            while live.control.is_frozen() {
                sleep(POLL_INTERVAL).await;
            }
            live.settle().await?;
            let exec = Exec {
                target: self.clone(),
                exec_id: self.ids.next(),
            };
            match exec.start(&process, terminal.is_some()).await {
                // The runtime found it frozen again, and ran nothing.
                Err(Error::Containerd { status, .. }) if status.message().contains("paused") => {
                    sleep(POLL_INTERVAL).await;
                }
                output => break (exec, output?),
            }
        };
        let cgroup = live.cgroup.clone();
        blocking(move || {
            for pid in cgroup.processes().unwrap_or_default() {
                // It fails only for one that has ended.
                let _ = follow_cpuset(pid);
            }
            Ok(started)
        })
        .await
    }
}

/// The user, capabilities and limits are copied here. The runtime adds the container's seccomp
/// profile, namespaces and cgroup.
fn in_place_of(mut process: Value, command: &[String], terminal: Option<TerminalSize>) -> Any {
    process["args"] = json!(command);
    if let Some(size) = terminal {
        process["consoleSize"] = json!({"width": size.columns, "height": size.rows});
        let is_term = |entry: &Value| entry.as_str().is_some_and(|it| it.starts_with("TERM="));
        if let Some(env) = process["env"].as_array_mut()
            && !env.iter().any(is_term)
        {
            env.push(json!("TERM=xterm"));
        }
    }
    Any {
        type_url: "types.containerd.io/opencontainers/runtime-spec/1/Process".to_owned(),
        value: process.to_string().into_bytes(),
    }
}

/// What runc says of the program, without the layers that passed it on.
fn problem_with_program(message: &str) -> Option<&str> {
    let (_, problem) = message.split_once(" exec: ")?;
    Some(problem.trim_end_matches(": unknown"))
}

impl Exec {
    async fn start(&self, process: &Any, terminal: bool) -> Result<ExecOutput> {
        let output = self
            .make_pipes(terminal)
            .context("make the command's pipes")?;
        let path = |name| self.path(name).display().to_string();
        let (container_id, exec_id) = self.ids();
        let mut tasks = self.target.containerd.client().tasks();
        let add = request(ExecProcessRequest {
            container_id,
            exec_id,
            stdin: path("stdin"),
            stdout: path("stdout"),
            stderr: (output.stderr.as_ref()).map_or_else(String::new, |_| path("stderr")),
            terminal,
            spec: Some(process.clone()),
        });
        tasks.exec(add).await.context("prepare the command")?;
        let (container_id, exec_id) = self.ids();
        let start = request(api::StartRequest {
            container_id,
            exec_id,
        });
        let started = tasks.start(start).await;
        if let Err(status) = &started
            && let Some(problem) = problem_with_program(status.message())
        {
            return Err(Error::Invalid(format!("cannot run {problem}")));
        }
        started.context("start the command")?;
        Ok(output)
    }

    fn make_pipes(&self, terminal: bool) -> io::Result<ExecOutput> {
        mkfifo(&self.path("stdin"), Mode::S_IRUSR | Mode::S_IWUSR)?;
        let open = |stream: Stream| make_pipe(&self.path(&stream.to_string()));
        Ok(ExecOutput {
            stdout: open(Stream::Stdout)?,
            stderr: (!terminal).then(|| open(Stream::Stderr)).transpose()?,
        })
    }

    /// Waits for the shim to open the other end, which it does in the background.
    pub async fn stdin(&self) -> io::Result<pipe::Sender> {
        loop {
            match pipe::OpenOptions::new().open_sender(self.path("stdin")) {
                Err(error) if error.raw_os_error() == Some(libc::ENXIO) => {
                    sleep(POLL_INTERVAL).await;
                }
                opened => return opened,
            }
        }
    }

    /// The shim holds the pipe open too.
    pub async fn close_stdin(&self, stdin: pipe::Sender) -> Result<()> {
        drop(stdin);
        let (container_id, exec_id) = self.ids();
        let close = request(api::CloseIoRequest {
            container_id,
            exec_id,
            stdin: true,
        });
        let closed = self
            .target
            .containerd
            .client()
            .tasks()
            .close_io(close)
            .await;
        closed.map(drop).context("close the command's input")
    }

    pub async fn resize(&self, size: TerminalSize) -> Result<()> {
        let (container_id, exec_id) = self.ids();
        let resize = request(api::ResizePtyRequest {
            container_id,
            exec_id,
            width: size.columns,
            height: size.rows,
        });
        let mut tasks = self.target.containerd.client().tasks();
        (tasks.resize_pty(resize).await.map(drop)).context("resize the terminal")
    }

    /// Gives its exit code once it has one.
    pub async fn exited(&self) -> Result<u32> {
        let containerd = &self.target.containerd;
        let wait = || async {
            let (container_id, exec_id) = self.ids();
            let wait = request(api::WaitRequest {
                container_id,
                exec_id,
            });
            let exited = containerd.client().tasks().wait(wait).await;
            exited.context("wait for the command")
        };
        let exited = containerd.despite_restarts(wait).await?;
        Ok(exited.get_ref().exit_status)
    }

    fn ids(&self) -> (String, String) {
        (self.target.container_id.clone(), self.exec_id.clone())
    }

    fn path(&self, stream: &str) -> PathBuf {
        self.target.dir.join(format!("{}.{stream}", self.exec_id))
    }
}
