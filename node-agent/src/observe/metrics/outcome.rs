//! The few ways in which a call can end, and which node counts it.

use http::StatusCode;

use crate::{common::error::CallError, node::Timeline};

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

    /// `None` if another node counts the call, or will: each is counted once in a cluster.
    pub(super) fn of(timeline: &Timeline) -> Option<Self> {
        let error = timeline.error.as_ref();
        let is_ours = if timeline.moved.is_some() {
            error.is_some_and(|it| !it.may_have_started() || matches!(it, CallError::PeerLost(_)))
        } else if timeline.from_peer.is_some() {
            // A refusal goes back, and the call may yet run elsewhere.
            error.is_none_or(CallError::may_have_started)
        } else {
            true
        };
        is_ours.then(|| match error {
            Some(error) => Self::of_error(error),
            None if timeline.status.is_some_and(|it| it.is_server_error()) => Self::FunctionError,
            None => Self::Ok,
        })
    }

    fn of_error(error: &CallError) -> Self {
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
