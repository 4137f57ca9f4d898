//! The few ways in which a call can end.

use http::StatusCode;

use crate::common::error::CallError;

#[derive(Clone, Copy)]
pub(super) enum Outcome {
    Ok,
    FunctionError,
    Rejected,
    Overloaded,
    Unavailable,
    Failed,
    Timeout,
    Cancelled,
}

impl Outcome {
    pub(super) const NAMES: [&str; 8] = [
        "ok",
        "function_error",
        "rejected",
        "overloaded",
        "unavailable",
        "failed",
        "timeout",
        "cancelled",
    ];

    pub(super) fn of_error(error: &CallError) -> Self {
        use CallError::{CallerGone, CallerTooSlow, ParentEnded};
        match error.codes().1 {
            _ if matches!(error, CallerGone | CallerTooSlow | ParentEnded) => Self::Cancelled,
            StatusCode::TOO_MANY_REQUESTS => Self::Overloaded,
            StatusCode::SERVICE_UNAVAILABLE => Self::Unavailable,
            StatusCode::BAD_GATEWAY => Self::Failed,
            StatusCode::GATEWAY_TIMEOUT => Self::Timeout,
            _ => Self::Rejected,
        }
    }
}
