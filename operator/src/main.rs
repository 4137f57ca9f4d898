//! `corelane-operator`.

use std::process::ExitCode;

use clap::Parser;
use corelane_operator::Args;
use corelane_telemetry::logging;

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    logging::around(corelane_operator::run(Args::parse())).await
}
