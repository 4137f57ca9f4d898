//! Asking the API server again.

use std::{fmt::Display, time::Duration};

use corelane_model::backoff::delay;

use crate::metrics::Action;

/// For what cannot be done without.
pub(crate) async fn retry<T, E: Display, F: Future<Output = Result<T, E>>>(
    action: &str,
    attempt: impl Fn() -> F,
) -> T {
    let mut failures = 0;
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) => tracing::warn!("cannot {action} yet: {error:#}"),
        }
        Action::Other.failed();
        failures += 1;
        tokio::time::sleep(delay(failures, Duration::from_secs(15))).await;
    }
}
