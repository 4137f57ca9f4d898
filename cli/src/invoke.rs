//! `corelane invoke`: one call.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, IsTerminal, Read, Write},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::Path,
    time::Duration,
};

use anyhow::{Context, anyhow, bail, ensure};
use corelane_agent::MAX_PAYLOAD_BYTES;
use corelane_crds::{format_bytes, parse_duration};
use corelane_proto::{
    Header, InvokeRequest, InvokeResponse, header, invoker_client::InvokerClient,
};

use crate::client::Target;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The function, as NAMESPACE/NAME; a bare name is in `default`
    function: String,
    /// The payload: text, @FILE, or @- for stdin
    #[arg(short, long)]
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
    /// Print the status, node, core and timings to stderr
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    target: Target,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let namespace = if args.function.contains('/') {
        ""
    } else {
        "default/"
    };
    let request = InvokeRequest {
        function: format!("{namespace}{}", args.function),
        payload: read_payload(args.data.unwrap_or_default())?.into(),
        method: args.method,
        path: args.path,
        headers: args.headers,
    };
    let mut client =
        InvokerClient::new(args.target.channel().await?).max_decoding_message_size(usize::MAX);
    // Hanging up cancels the call on the node.
    let call = tokio::time::timeout(
        args.timeout.unwrap_or(Duration::MAX),
        client.invoke(request),
    );
    let reply = call
        .await
        .map_err(|_| anyhow!("no reply within --timeout"))?;
    let reply = reply.map_err(explain)?.into_inner();
    if args.verbose {
        eprintln!("{}", describe(&reply));
    }
    print_payload(&reply.payload).context("cannot write the reply")?;
    ensure!(
        reply.status < 400,
        "the function answered with status {}",
        reply.status
    );
    Ok(())
}

fn read_payload(data: OsString) -> anyhow::Result<Vec<u8>> {
    let Some(path) = data.as_bytes().strip_prefix(b"@") else {
        return Ok(data.into_vec());
    };
    let path = match path {
        b"-" => Path::new("/dev/stdin"),
        path => Path::new(std::ffi::OsStr::from_bytes(path)),
    };
    let limit = MAX_PAYLOAD_BYTES as u64;
    let mut payload = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut payload))
        .with_context(|| format!("cannot read {}", path.display()))?;
    if payload.len() > MAX_PAYLOAD_BYTES {
        bail!(
            "{} is over the payload limit of {}",
            path.display(),
            format_bytes(limit)
        );
    }
    Ok(payload)
}

fn parse_header(text: &str) -> Result<Header, &'static str> {
    let (name, value) = text.split_once(':').ok_or("write it as 'Name: value'")?;
    Ok(Header {
        name: name.to_owned(),
        value: value.trim().bytes().map(char::from).collect(),
    })
}

fn explain(status: tonic::Status) -> anyhow::Error {
    let reason = status.metadata().get(header::ERROR);
    match reason.and_then(|reason| reason.to_str().ok()) {
        Some(reason) => anyhow!("{} ({reason})", status.message()),
        None => anyhow!("the call failed, and may have run: {}", status.message()),
    }
}

fn describe(reply: &InvokeResponse) -> String {
    let timings = reply.timings.unwrap_or_default();
    let millis = |micros: u64| micros as f64 / 1000.0;
    let core = reply
        .core
        .map_or("shared".to_owned(), |cpu| cpu.to_string());
    format!(
        "status {}, call {}, node {}, core {core}\nqueue {:.3} ms, cold start {:.3} ms, run {:.3} ms, paused {:.3} ms",
        reply.status,
        reply.call_id,
        reply.node,
        millis(timings.queue_micros),
        millis(timings.cold_start_micros),
        millis(timings.run_micros),
        millis(timings.paused_micros),
    )
}

fn print_payload(payload: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    let ends_mid_line = stdout.is_terminal() && payload.last().is_some_and(|&last| last != b'\n');
    let ending: &[u8] = if ends_mid_line { b"\n" } else { b"" };
    let written = stdout
        .write_all(payload)
        .and_then(|()| stdout.write_all(ending));
    match written.and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}
