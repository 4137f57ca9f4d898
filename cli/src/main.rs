//! `corelane`: runs, calls and measures functions.

mod bench;
mod client;
mod invoke;
mod output;
mod record;
mod report;
mod serve;
mod simulate;
mod workload;

use std::process::ExitCode;

use clap::Parser;

/// A function runtime that keeps short calls fast when a burst overloads a node.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Run one node without Kubernetes
    Serve(serve::Args),
    /// Call a function once
    Invoke(invoke::Args),
    /// Send open-loop load to a node or cluster, and report response time and stretch
    Bench(bench::Args),
    /// Predict what strategies do for a workload, on virtual time
    Simulate(simulate::Args),
    /// Export a node's recent calls as a trace
    Record(record::Args),
    /// Report saved runs side by side
    Report(report::Args),
}

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Serve(args) => serve::run(args).await,
        Command::Invoke(args) => invoke::run(args).await,
        Command::Bench(args) => bench::run(args).await,
        Command::Simulate(args) => simulate::run(args).await,
        Command::Record(args) => record::run(args).await,
        Command::Report(args) => report::run(args).await,
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("corelane: {error:#}");
            ExitCode::FAILURE
        }
    }
}
