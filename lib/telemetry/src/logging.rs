//! The programs' own log, as text for people or JSON for collectors.

use std::{
    env,
    io::{self, IsTerminal},
    panic,
    process::ExitCode,
};

use tracing_subscriber::{EnvFilter, filter::LevelFilter};

const FILTER_VARIABLE: &str = "CORELANE_LOG";
const FORMAT_VARIABLE: &str = "CORELANE_LOG_FORMAT";

pub fn is_json() -> bool {
    env::var_os(FORMAT_VARIABLE).is_some_and(|format| format == "json")
}

/// Sends it to stderr, with the filter and in the format that the environment names.
pub fn init() -> anyhow::Result<()> {
    let filter = EnvFilter::builder()
        .with_default_directive(LevelFilter::INFO.into())
        .with_env_var(FILTER_VARIABLE)
        .from_env_lossy();
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_writer(io::stderr);
    if is_json() {
        log.json().flatten_event(true).with_span_list(false).init();
        panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
        return Ok(());
    }
    log.with_ansi(io::stderr().is_terminal()).init();
    match env::var_os(FORMAT_VARIABLE).filter(|it| !it.is_empty() && it != "text") {
        Some(other) => anyhow::bail!("{FORMAT_VARIABLE} is text or json, not {other:?}"),
        None => Ok(()),
    }
}

/// Runs a program whose last error, too, belongs in its log.
pub async fn around(program: impl Future<Output = anyhow::Result<()>>) -> ExitCode {
    let outcome = match init() {
        Ok(()) => program.await,
        error => error,
    };
    outcome.map_or_else(
        |error| {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
