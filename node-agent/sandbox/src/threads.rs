//! Work that must not run on an async worker.

use std::io;

use crate::{Result, error::Context};

/// Runs work that may block in the kernel, away from the async workers.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(io::Error::other)
        .context("finish a blocking task")?
}

/// For work that changes its thread's namespaces. This blocks.
pub(crate) fn on_own_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let thread = std::thread::Builder::new().spawn(work);
    let outcome = thread.context("start a thread")?.join();
    let panicked = |_| io::Error::other("it panicked");
    outcome.map_err(panicked).context("finish a thread")?
}
