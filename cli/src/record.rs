//! `corelane record`: a node's recent calls as a trace.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use corelane_lab::recording::{self, Record};
use corelane_lab::{Micros, micros, trace};
use corelane_proto::admin_client::AdminClient;
use corelane_proto::{CallRecord, RecentCallsRequest};
use futures::TryStreamExt;
use jiff::Timestamp;

use crate::client::Target;
use crate::exit::Exit;
use crate::file::write_file;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Keep every namespace's calls, as a standalone node does without --namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Keep only calls that arrived at or after this time, in ISO 8601 or Unix seconds
    #[arg(long, value_name = "TIME", value_parser = instant)]
    since: Option<Micros>,
    /// Keep only the last N calls to arrive
    #[arg(long, value_name = "N")]
    last_calls: Option<usize>,
    /// Where to write the trace, which is CSV
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    #[command(flatten)]
    target: Target,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    if args.output.as_os_str() == "json" {
        return Err(Exit::Usage.because("a trace is CSV, and -o names its file"));
    }
    let destination = args.target.open().await?;
    if let [first, _, ..] = &destination.agents().await?[..] {
        let advice = format!("a trace is of one node: add --node, such as {}", first.node);
        return Err(Exit::Usage.because(advice));
    }
    let mut admin = AdminClient::new(destination.channel().await?);
    let namespace = destination.scope(args.all_namespaces).to_owned();
    let records = async {
        let stream = admin.recent_calls(RecentCallsRequest { namespace }).await?;
        stream.into_inner().map_ok(to_record).try_collect().await
    };
    let records: Vec<_> = records
        .await
        .map_err(|status| destination.refused(status))
        .context("cannot read the node's recent calls")?;
    let count = records.len();
    ensure!(count > 0, "the node has run no calls yet");

    let limit = args.last_calls.unwrap_or(count);
    let workload = recording::to_workload(records, args.since.unwrap_or(0), limit);
    ensure!(
        workload.calls().next().is_some(),
        "--since and --last-calls keep none of the node's {count} recent calls"
    );
    write_file(&args.output, |out| trace::write(&workload, out))
}

fn to_record(call: CallRecord) -> Record {
    let timings = call.timings.unwrap_or_default();
    Record {
        function: call.function,
        route: call.route,
        arrival: call.arrival_unix_micros,
        queue: timings.queue_micros,
        cold_start: timings.cold_start_micros,
        run: timings.run_micros,
        paused: timings.paused_micros,
        cpu: call.cpu_micros,
        shared_cores: call.shared_cores,
        bytes: call.payload_bytes,
        memory: call.memory_bytes,
    }
}

fn instant(text: &str) -> Result<Micros, &'static str> {
    let iso = |time: Timestamp| time.as_duration().as_secs_f64();
    let seconds = text.parse().ok().or_else(|| text.parse().map(iso).ok());
    (seconds.filter(|seconds| seconds.is_finite()).map(micros))
        .ok_or("expected Unix seconds, or a time such as 2026-01-31T12:00:00Z")
}
