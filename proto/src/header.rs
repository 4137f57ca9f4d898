//! The names of Corelane's own HTTP headers and gRPC trailers.

/// Every name below starts with this. Such headers pass neither to a function nor from it.
pub const PREFIX: &str = "corelane-";
/// The credential, where `Authorization` is the function's own.
pub const AUTHORIZATION: &str = "corelane-authorization";
/// The caller's deadline, such as `2s`.
pub const TIMEOUT: &str = "corelane-timeout";
pub const CALL_ID: &str = "corelane-call-id";
pub const NODE: &str = "corelane-node";
/// The CPU that the call was pinned to.
pub const CORE: &str = "corelane-core";
/// The machine-readable reason of a failure that is Corelane's and not the function's.
pub const ERROR: &str = "corelane-error";
/// `true` when the call never reached the function, so that a retry is safe.
pub const NOT_STARTED: &str = "corelane-not-started";
