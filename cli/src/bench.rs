//! `corelane bench`: open-loop load on a real node or cluster.

mod caller;
mod grpc;
mod http;
mod load;
mod progress;
mod reply;
mod requests;
mod warm_up;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use corelane_lab::Run;
use corelane_model::parse_duration;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::client::Target;
use crate::output::OutputArgs;
use crate::workload::WorkloadArgs;
use caller::{Caller, Protocol};
use load::Load;
use requests::Requests;
use warm_up::WarmUp;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How calls are sent
    #[arg(long, value_enum, default_value_t = Protocol::Grpc, ignore_case = true)]
    protocol: Protocol,
    /// The run's name in reports, such as the node's strategy
    #[arg(long, value_name = "TEXT", default_value = "bench")]
    label: String,
    /// How many cores a burst is for, over all nodes
    #[arg(long, value_name = "N")]
    cores: Option<usize>,
    /// Every call's path; {duration_ms} and {cpu_ms} in it become the call's, for a stand-in function
    #[arg(long, value_name = "PATH")]
    route: Option<String>,
    /// Share idle response times between runs: those missing from the file are measured and added
    #[arg(long, value_name = "FILE")]
    idle: Option<PathBuf>,
    /// How many calls in a row measure a function's idle response time
    #[arg(long, value_name = "N", default_value_t = 5)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    idle_calls: u16,
    /// First send each function this many calls at once [default: --cores for a burst, else 0]
    #[arg(long, value_name = "N")]
    warm: Option<u16>,
    /// Count a call as failed if it has no answer by then
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = parse_duration)]
    timeout: Duration,
    /// Show no progress
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    workload: WorkloadArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    target: Target,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let mut workload = args.workload.load_arrivals(args.cores)?;
    if let Some(template) = &args.route {
        requests::set_routes(&mut workload, template);
    }
    let destination = args.target.open().await?;
    let requests = Requests::new(&workload, destination.namespace())?;
    args.output.check()?;
    // Each waiting call may hold a connection.
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)
        .context("cannot raise the limit on open files")?;
    let caller = Caller::connect(&destination, args.protocol, args.timeout).await?;

    let warm_up = WarmUp::new(&workload, &requests, &caller, args.quiet);
    let idle = warm_up.idle_times(args.idle.as_deref(), args.idle_calls);
    let idle = idle.await?;
    let by_default = args.cores.filter(|_| args.workload.is_burst());
    let warm = args.warm.map(usize::from).or(by_default);
    warm_up.start_sandboxes(warm.unwrap_or(0)).await?;

    let description = format!("{}, over {}", workload.description, args.protocol.name());
    let mut run = Run::new(args.label, description, &workload, &idle);
    let load = Load::new(&workload, &requests, &caller, args.quiet);
    tokio::task::block_in_place(|| load.send(&mut run))?;

    let any_succeeded = run.outcomes().any(|outcome| outcome.failure.is_none());
    args.output.write(&[run])?;
    ensure!(any_succeeded, "every call failed");
    Ok(())
}
