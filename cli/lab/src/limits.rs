//! The most that a workload may hold. `docs/limits.md` states these.

use crate::Micros;

pub(crate) const MAX_CALLS: usize = 50_000_000;
pub(crate) const MAX_FUNCTIONS: usize = 1_000_000;
pub(crate) const MAX_REPETITIONS: usize = 10_000;
/// More than any node holds. It bounds what a count of warm sandboxes can cost.
pub(crate) const MAX_WARM_SANDBOXES: usize = 10_000;
/// Of a function's name or a route.
pub(crate) const MAX_NAME_BYTES: usize = 64 << 10;
pub(crate) const MAX_PAYLOAD_BYTES: u64 = 1 << 30;
/// Of one call, and from the first arrival to the last.
pub(crate) const MAX_DAYS: u64 = 1000;
pub(crate) const MAX_TIME: Micros = MAX_DAYS * 86_400 * 1_000_000;
