//! The stream between the operator and its agents.

use std::time::Duration;

tonic::include_proto!("corelane.control.v1");

/// The name in the operator's certificate, whatever address it is reached at.
pub const SERVER_NAME: &str = "operator.corelane.invalid";

/// The most that either side reads as one message.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// How often each side pings the other, and how long it waits for the answer.
pub const KEEP_ALIVE: Duration = Duration::from_secs(15);
