//! `corelane-operator`.

use std::io::{self, IsTerminal};

use clap::Parser;
use corelane_operator::Args;
use tracing_subscriber::EnvFilter;

#[tokio::main(worker_threads = 2)]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| "info".into()))
        .with_ansi(io::stderr().is_terminal())
        .with_writer(io::stderr)
        .init();
    corelane_operator::run(Args::parse()).await
}
