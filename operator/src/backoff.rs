//! How long to wait after a failure.

use std::time::Duration;

/// A second after the first failure, and twice as long after each further one.
pub(crate) fn delay(failures: u32, longest: Duration) -> Duration {
    longest.min(Duration::from_secs(1 << failures.clamp(1, 16)) / 2)
}
