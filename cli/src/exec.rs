//! `corelane exec`: one command in a function's sandbox.

mod input;

use std::{
    io::{self, Write},
    time::Duration,
};

use anyhow::{Context, bail};
use corelane_model::parse_duration;
use corelane_proto::{
    ExecInput, ExecOutput, ExecStart, exec_client::ExecClient, exec_input::Input,
    exec_output::Output,
};
use futures::{StreamExt, stream};
use tokio::sync::mpsc;
use tonic::{Code, Streaming};

use self::input::RawMode;
use crate::{
    client::{Destination, Target},
    exit,
    workload::to_micros,
};

/// As a shell reports a death by SIGPIPE.
const CLOSED_PIPE: u8 = 141;
const MAX_TIME: Duration = Duration::from_hours(1);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// NAME or NAMESPACE/NAME
    function: String,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<String>,
    /// Pass standard input on
    #[arg(short = 'i', long)]
    stdin: bool,
    /// Give the command a terminal
    #[arg(short, long)]
    tty: bool,
    /// Kill it after this long, counting the wait for a sandbox [default and most: 1h]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    target: Target,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let time = args.timeout.unwrap_or(MAX_TIME).min(MAX_TIME);
    let target = args.target.for_exec(time);
    let (destination, function) = target.open_function(&args.function).await?;
    let start = ExecStart {
        function,
        command: args.command,
        terminal: args.tty.then(input::terminal_size),
        timeout_micros: args.timeout.map(to_micros),
    };
    let (sender, mut output) = begin(&destination, start).await?;
    let _raw = (args.stdin && args.tty).then(RawMode::enter).transpose()?;
    if args.stdin {
        input::pass_on(sender, args.tty)?;
    } else {
        drop(sender);
    }
    while let Some(message) = (output.message().await).map_err(|it| destination.refused(it))? {
        match message.output {
            Some(Output::Stdout(bytes)) => write(io::stdout(), &bytes)?,
            Some(Output::Stderr(bytes)) => write(io::stderr(), &bytes)?,
            Some(Output::ExitCode(0)) => return Ok(()),
            Some(Output::ExitCode(code)) => {
                return Err(exit::quietly(code.try_into().unwrap_or(u8::MAX)));
            }
            None => {}
        }
    }
    bail!("the node did not say how the command ended")
}

/// On the first node that serves the function. No input is spent on the others.
async fn begin(
    destination: &Destination,
    start: ExecStart,
) -> anyhow::Result<(mpsc::Sender<Input>, Streaming<ExecOutput>)> {
    let mut failure = None;
    for agent in destination.agents().await? {
        let channel = match agent.channel().await {
            Ok(channel) => channel,
            Err(error) => {
                failure = Some(error);
                continue;
            }
        };
        let (sender, mut receiver) = mpsc::channel(1);
        let inputs = stream::iter([Input::Start(start.clone())])
            .chain(stream::poll_fn(move |context| receiver.poll_recv(context)))
            .map(|input| ExecInput { input: Some(input) });
        match ExecClient::new(channel).run(inputs).await {
            Ok(answer) => return Ok((sender, answer.into_inner())),
            Err(status) if status.code() == Code::NotFound => {
                failure.get_or_insert_with(|| destination.refused(status));
            }
            // Only a node's own word, which has details, shows that nothing was started.
            Err(status) if status.code() == Code::Unavailable && !status.details().is_empty() => {
                failure = Some(destination.refused(status));
            }
            Err(status) => return Err(destination.refused(status)),
        }
    }
    Err(failure.context("there is no node to run it on")?)
}

fn write(mut out: impl Write, bytes: &[u8]) -> anyhow::Result<()> {
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(exit::quietly(CLOSED_PIPE)),
        written => written.context("cannot write the command's output"),
    }
}
