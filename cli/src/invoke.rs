//! `corelane invoke`: one call.

mod payload;
mod summary;

use std::{
    ffi::OsString,
    io::{self, IsTerminal},
    time::{Duration, Instant},
};

use anyhow::Context;
use corelane_model::parse_duration;
use corelane_proto::{Header, InvokeRequest, InvokeResponse, invoker_client::InvokerClient};
use serde_json::json;
use tonic::Status;

use self::payload::Printer;
use crate::{
    client::{Channel, Destination, Refusal, Target},
    exit::{self, Exit},
    format::{Format, print_json},
};

#[derive(clap::Args)]
#[command(after_help = exit::HELP)]
pub(crate) struct Args {
    /// The function, as NAME or NAMESPACE/NAME
    function: String,
    /// The payload: text, @FILE, or @- for stdin
    #[arg(short, long, allow_hyphen_values = true)]
    data: Option<OsString>,
    /// The HTTP method that the function sees
    #[arg(short = 'X', long, default_value = "POST")]
    method: String,
    /// The path and query that the function sees
    #[arg(long, default_value = "/")]
    path: String,
    /// A request header, as 'Name: value'; may repeat
    #[arg(short = 'H', long = "header", value_name = "HEADER", value_parser = parse_header)]
    headers: Vec<Header>,
    /// Give up after this long, waiting included, such as 2s
    #[arg(long, value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Print the call's id and where its time went to stderr, even if that is no terminal
    #[arg(short, long)]
    verbose: bool,
    /// Do not print them, even on a terminal
    #[arg(short, long, conflicts_with = "verbose")]
    quiet: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    target: Target,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let payload = payload::read(args.data.unwrap_or_default());
    let payload = payload.map_err(|error| Exit::Usage.because(format!("{error:#}")))?;
    let (destination, function) = args.target.open_function(&args.function).await?;
    let channel = destination.channel().await?;
    let request = InvokeRequest {
        function: function.clone(),
        payload: payload.into(),
        method: args.method,
        path: args.path,
        headers: args.headers,
    };
    let is_json = args.format.is_json();
    let mut printer = Printer::new(is_json);
    let sent = Instant::now();
    // Hanging up withdraws a call that has not started.
    let limit = args.timeout.unwrap_or(Duration::MAX);
    let reply = tokio::time::timeout(limit, call(channel, request, &mut printer)).await;
    let total = sent.elapsed();
    let kept = printer.finish().context("cannot write the reply")?;
    let late = |_| Status::deadline_exceeded("no reply within --timeout");
    let reply = match reply.map_err(late).flatten() {
        Ok(reply) => reply,
        Err(status) => {
            if is_json {
                print_json(&json!({"function": function, "error": Refusal::of(&status)}))?;
            }
            return Err(explain(&destination, status));
        }
    };
    if is_json {
        print_json(&summary::json(&function, &reply, kept, total))?;
    }
    if args.verbose || !(args.quiet || is_json) && io::stderr().is_terminal() {
        eprintln!("{}", summary::text(&reply, total));
    }
    match reply.status {
        ..400 => Ok(()),
        status => {
            Err(Exit::Function.because(format!("the function answered with status {status}")))
        }
    }
}

/// Gives the reply without its payload, which goes to `printer` as it comes.
async fn call(
    channel: Channel,
    request: InvokeRequest,
    printer: &mut Printer,
) -> Result<InvokeResponse, Status> {
    let mut client = InvokerClient::new(channel).max_decoding_message_size(usize::MAX);
    let mut parts = client.invoke_stream(request).await?.into_inner();
    let first = parts.message().await?;
    let mut reply = first.ok_or_else(|| Status::unknown("the reply is empty"))?;
    printer.print(&reply.payload);
    while printer.has_reader()
        && let Some(part) = parts.message().await?
    {
        printer.print(&part.payload);
        reply.timings = part.timings.or(reply.timings);
    }
    Ok(reply)
}

fn parse_header(text: &str) -> Result<Header, &'static str> {
    let (name, value) = text.split_once(':').ok_or("write it as 'Name: value'")?;
    Ok(Header {
        name: name.to_owned(),
        value: value.trim().bytes().map(char::from).collect(),
    })
}

fn explain(destination: &Destination, status: Status) -> anyhow::Error {
    let refusal = Refusal::of(&status);
    let context = match (refusal.reason, refusal.call_id) {
        (None, _) => "the call failed, and may have run".to_owned(),
        (_, Some(id)) => format!("call {id}"),
        _ => return destination.refused(status),
    };
    destination.refused(status).context(context)
}
