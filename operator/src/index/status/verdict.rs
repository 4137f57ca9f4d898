//! The status, reason and message of a condition.

use corelane_crds::Cause;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

pub(super) const READY: &str = "Ready";
const MAX_MESSAGE_BYTES: usize = 4000;

pub(super) struct Verdict {
    holds: bool,
    cause: Cause,
    message: String,
}

impl Verdict {
    pub(super) fn yes(cause: Cause, message: impl ToString) -> Self {
        Self {
            holds: true,
            ..Self::no(cause, message)
        }
    }

    pub(super) fn no(cause: Cause, message: impl ToString) -> Self {
        Self {
            holds: false,
            cause,
            message: message.to_string(),
        }
    }

    /// Steps on the way get no Event.
    pub(super) fn is_notable(&self) -> bool {
        !matches!(
            self.cause,
            Cause::Starting | Cause::Applying | Cause::NoOverlap | Cause::NoNodes
        )
    }

    pub(super) fn condition(self, type_: &str, generation: Option<i64>) -> Condition {
        let mut message = self.message;
        // The cause comes first and the last log line last, so the middle goes.
        if message.len() > MAX_MESSAGE_BYTES {
            let from = message.floor_char_boundary(MAX_MESSAGE_BYTES / 4);
            let to = message.ceil_char_boundary(message.len() - MAX_MESSAGE_BYTES * 3 / 4);
            message.replace_range(from..to, " … ");
        }
        Condition {
            type_: type_.into(),
            status: if self.holds { "True" } else { "False" }.into(),
            reason: self.cause.to_string(),
            message,
            observed_generation: generation,
            last_transition_time: Time(Timestamp::UNIX_EPOCH),
        }
    }
}
