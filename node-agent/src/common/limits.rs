//! The bounds that hold for every call, on its way in, through and out.

use std::time::Duration;

/// The most that a request's or a reply's body may hold.
pub const MAX_PAYLOAD_BYTES: usize = 32 << 20;
/// A namespace of 63 characters, a slash, and a name of 253.
pub(crate) const MAX_FUNCTION_BYTES: usize = 317;
/// How many calls may lie below one that came from outside.
pub(crate) const MAX_DEPTH: u32 = 16;
/// How long a caller may go without sending or reading anything.
pub(crate) const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// A function that calls another may be paused by us. It is its own end that ends the wait.
pub(crate) const PARENT_STALL_TIMEOUT: Duration = Duration::from_hours(7 * 24);
/// What each call may hold whatever the others hold, so that large ones starve none.
pub(crate) const SMALL_BYTES: usize = 64 << 10;
