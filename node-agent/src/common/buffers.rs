//! Bounds the memory of payloads on their way in or out, however slow the callers are.

mod budget;
mod outbox;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;

use self::budget::Budget;
pub(crate) use self::{budget::Charge, outbox::Outbox};
use super::{call::namespace_of, limits::MAX_PAYLOAD_BYTES};

const MIN_LIMIT: usize = 4 * MAX_PAYLOAD_BYTES;

/// Uploads can wait or be sent again, and replies cannot, so neither takes from the other.
pub(crate) struct Buffers {
    uploads: Arc<Budget>,
    /// Apart from `uploads`, or those that wait could hold the room that they wait for.
    unreserved: Arc<Budget>,
    replies: Arc<Budget>,
    max_wait: Mutex<Duration>,
}

impl Default for Buffers {
    fn default() -> Self {
        let buffers = Self {
            uploads: Arc::default(),
            unreserved: Arc::default(),
            replies: Arc::default(),
            max_wait: Mutex::default(),
        };
        buffers.follow_queue(0, Duration::ZERO);
        buffers
    }
}

impl Buffers {
    pub(crate) fn follow_queue(&self, max_bytes: u64, max_wait: Duration) {
        let limit = usize::try_from(max_bytes / 2).map_or(usize::MAX, |it| it.max(MIN_LIMIT));
        self.uploads.set_limit(limit);
        self.unreserved.set_limit(limit / 4);
        self.replies.set_limit(limit);
        *self.max_wait.lock() = max_wait;
    }

    /// How long an upload may wait for room.
    pub(crate) fn max_wait(&self) -> Duration {
        *self.max_wait.lock()
    }

    /// For the whole of a payload that is about to arrive.
    pub(crate) fn upload(&self, function: &str) -> Charge {
        self.uploads.charge(namespace_of(function))
    }

    /// For what an upload holds until it has room for all of its payload.
    pub(crate) fn unreserved(&self, function: &str) -> Charge {
        self.unreserved.charge(namespace_of(function))
    }

    /// For a payload that no queue counts, as it is on offer or with a peer. It holds back uploads.
    pub(crate) fn keep(&self, function: &str, bytes: u64) -> Charge {
        let mut charge = self.upload(function);
        charge.resize(bytes as usize);
        charge
    }

    pub(crate) fn reply(&self, function: &str) -> Charge {
        self.replies.charge(namespace_of(function))
    }
}

#[cfg(test)]
mod tests;
