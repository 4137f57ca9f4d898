//! A light HTTP function with a route for each thing that tests look at.

mod chain;
mod lambda;
mod query;
mod routes;
mod work;

use std::{env, future, process, time::Duration};

use anyhow::{Context, Result};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    // A container's first process ignores any signal that it does not handle.
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        result = serve() => result,
        _ = terminate.recv() => {
            println!("terminated");
            process::exit(0)
        }
    }
}

async fn serve() -> Result<()> {
    start_up().await?;
    if let Ok(api) = env::var("AWS_LAMBDA_RUNTIME_API") {
        return lambda::serve(&api).await;
    }
    let host = env::var("PROBE_HOST").unwrap_or_else(|_| "0.0.0.0".to_owned());
    let port = env::var("PORT").context("PORT")?;
    let listener = TcpListener::bind(format!("{host}:{port}")).await?;
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let service = service_fn(routes::answer);
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

/// The ways in which a function can be slow to start, or fail to.
async fn start_up() -> Result<()> {
    if let Ok(delay) = env::var("PROBE_START_DELAY_MS") {
        let delay = delay.parse().context("PROBE_START_DELAY_MS")?;
        tokio::time::sleep(Duration::from_millis(delay)).await;
    }
    if let Ok(message) = env::var("PROBE_CRASH") {
        work::crash(&message, 1);
    }
    if env::var_os("PROBE_NEVER_LISTEN").is_some() {
        future::pending::<()>().await;
    }
    Ok(())
}
