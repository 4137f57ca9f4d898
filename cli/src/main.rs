//! `corelane`: runs, calls and measures functions.

mod bench;
mod client;
mod cluster;
mod completion;
mod deploy;
mod doctor;
mod exec;
mod exit;
mod explain;
mod file;
mod format;
mod invoke;
mod listing;
mod logs;
mod name;
mod output;
mod program;
mod record;
mod report;
mod serve;
mod simulate;
mod top;
mod units;
mod workload;

use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, FromArgMatches, Parser};
use tokio::runtime::Builder;

/// A function runtime that keeps short calls fast when a burst overloads a node.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Run one node without Kubernetes
    Serve(serve::Args),
    /// Create or update a Function on a cluster, and wait for it to start
    Deploy(Box<deploy::Args>),
    /// Call a function once
    Invoke(invoke::Args),
    /// Show what functions have printed, on all nodes
    Logs(logs::Args),
    /// Run a command in a sandbox of a function, which is then discarded
    Exec(exec::Args),
    /// Say where a recent call's time went, and why
    Explain(explain::Args),
    /// Watch the cores, queues and estimates of all nodes
    Top(top::Args),
    /// Send open-loop load to a node or cluster, and report response time and stretch
    Bench(bench::Args),
    /// Predict what strategies do for a workload, on virtual time
    Simulate(simulate::Args),
    /// Export a node's recent calls as a trace
    Record(record::Args),
    /// Report saved runs side by side
    Report(report::Args),
    /// Check this machine, a node or a cluster, and give the fix for each finding
    Doctor(doctor::Args),
    /// Print a completion script for a shell
    Completion(completion::Args),
}

fn main() -> ExitCode {
    let matches = Command::command().bin_name(program::name()).get_matches();
    let command = Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let mut runtime = match command {
        // One call is over sooner than a thread for each core would start.
        Command::Invoke(_) => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    let runtime = runtime.enable_all().build().context("cannot start");
    match runtime.and_then(|runtime| runtime.block_on(run(command))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => exit::report(&error),
    }
}

async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Serve(args) => serve::run(args).await,
        Command::Deploy(args) => deploy::run(*args).await,
        Command::Invoke(args) => invoke::run(args).await,
        Command::Logs(args) => logs::run(args).await,
        Command::Exec(args) => exec::run(args).await,
        Command::Explain(args) => explain::run(args).await,
        Command::Top(args) => top::run(args).await,
        Command::Bench(args) => bench::run(args).await,
        Command::Simulate(args) => simulate::run(args).await,
        Command::Record(args) => record::run(args).await,
        Command::Report(args) => report::run(args).await,
        Command::Doctor(args) => doctor::run(args).await,
        Command::Completion(args) => completion::run(&args),
    }
}
