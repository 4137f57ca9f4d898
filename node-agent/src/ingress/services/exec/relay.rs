//! Carries a command's input and output, no faster than each side takes them.

use std::{convert::Infallible, future::pending, time::Duration};

use bytes::{Bytes, BytesMut};
use corelane_proto::{
    self as proto, ExecInput, ExecOutput, ExecStart, exec_input::Input, exec_output::Output,
};
use corelane_sandbox::{Error, Exec, Sandbox, TerminalSize};
use nix::sys::signal::Signal;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::unix::pipe,
    time::sleep,
};
use tokio_util::sync::CancellationToken;
use tonic::{Status, Streaming};

use crate::ingress::services::streams::Responder;

const KILLED: u32 = 128 + Signal::SIGKILL as u32;
const PIECE_BYTES: usize = 32 << 10;
/// Output that is this quiet after the exit is held open by something left in the background.
const LAST_OUTPUT: Duration = Duration::from_secs(2);
/// Ctrl-D, twice in case a line is unfinished. Closing a terminal would lose the rest of its output.
const END_OF_INPUT: &[u8] = b"\x04\x04";

/// Gives the exit code, once all output has been sent.
pub(super) async fn run(
    sandbox: &Sandbox,
    start: &ExecStart,
    input: Streaming<ExecInput>,
    responder: &Responder<ExecOutput>,
) -> Result<u32, Status> {
    let started = sandbox.exec(&start.command, start.terminal.map(size)).await;
    let (exec, output) = started.map_err(failure)?;
    let exited = CancellationToken::new();
    let code = async {
        let code = exec.exited().await;
        exited.cancel();
        // containerd forgets a sandbox that has ended, and the kernel has killed all in it.
        code.or_else(|error| sandbox.has_exited().then_some(KILLED).ok_or(failure(error)))
    };
    let stdout = forward(Some(output.stdout), Output::Stdout, responder, &exited);
    let stderr = forward(output.stderr, Output::Stderr, responder, &exited);
    tokio::select! {
        ended = async { tokio::try_join!(code, stdout, stderr) } => Ok(ended?.0),
        Err(broken) = feed(&exec, input, start.terminal.is_some()) => Err(broken),
    }
}

pub(super) async fn send_exit_code(
    responder: &Responder<ExecOutput>,
    code: u32,
) -> Result<(), Status> {
    let output = Some(Output::ExitCode(code));
    responder.send(ExecOutput { output }).await
}

/// Fails only with the caller's stream. The command is free to stop reading, or to end.
async fn feed(
    exec: &Exec,
    mut input: Streaming<ExecInput>,
    is_terminal: bool,
) -> Result<Infallible, Status> {
    let Ok(mut stdin) = exec.stdin().await else {
        return pending().await;
    };
    while let Some(message) = input.message().await? {
        match message.input {
            Some(Input::Stdin(bytes)) => _ = stdin.write_all(&bytes).await,
            Some(Input::Resize(new)) => _ = exec.resize(size(new)).await,
            Some(Input::Start(_)) => return Err(Status::invalid_argument("send `start` once")),
            None => {}
        }
    }
    match is_terminal {
        true => _ = stdin.write_all(END_OF_INPUT).await,
        false => _ = exec.close_stdin(stdin).await,
    }
    pending().await
}

async fn forward(
    pipe: Option<pipe::Receiver>,
    wrap: fn(Bytes) -> Output,
    responder: &Responder<ExecOutput>,
    exited: &CancellationToken,
) -> Result<(), Status> {
    let Some(mut pipe) = pipe else {
        return Ok(());
    };
    loop {
        let mut piece = BytesMut::with_capacity(PIECE_BYTES);
        tokio::select! {
            biased;
            read = pipe.read_buf(&mut piece) => read.map(drop)?,
            () = async { exited.cancelled().await; sleep(LAST_OUTPUT).await } => {}
        }
        if piece.is_empty() {
            return Ok(());
        }
        let output = Some(wrap(piece.freeze()));
        responder.send(ExecOutput { output }).await?;
    }
}

fn size(size: proto::TerminalSize) -> TerminalSize {
    TerminalSize {
        columns: size.columns.min(u16::MAX.into()),
        rows: size.rows.min(u16::MAX.into()),
    }
}

fn failure(error: Error) -> Status {
    match error {
        Error::Invalid(problem) => Status::failed_precondition(problem),
        error => Status::internal(error.to_string()),
    }
}
