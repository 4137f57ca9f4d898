//! Why a call ended without the function's answer, or a revision did not start.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use strum::{AsRefStr, Display, EnumString};

/// Callers, metrics, status and saved runs all show a variant's name, so it must not change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, AsRefStr, Display, EnumString)]
pub enum Reason {
    // The request is refused.
    MalformedRequest,
    PayloadTooLarge,
    Unauthenticated,
    PermissionDenied,
    AccessUndecided,
    TooManyRequests,
    UnknownFunction,
    // A call between functions is refused, or cut short.
    NoParent,
    ParentEnded,
    TooDeep,
    ChainTooLarge,
    ChainBlocked,
    // The node cannot take it.
    QueueFull,
    QueueTimeout,
    NotReady,
    Draining,
    NoPeer,
    // No sandbox starts.
    ImagePullFailed,
    TokenUnavailable,
    StartFailed,
    StartupTimeout,
    ExceedsMemoryPool,
    NotAllowed,
    RuntimeRefused,
    // It may have run.
    Crashed,
    OutOfMemory,
    BadReply,
    Timeout,
    DeadlineExceeded,
    CallerTooSlow,
    CallerGone,
    ReplyDropped,
    Interrupted,
    PeerLost,
    /// One that this release does not know, from a newer node or from a file.
    #[strum(default, transparent)]
    Other(Arc<str>),
}

impl Reason {
    pub fn as_str(&self) -> &str {
        self.as_ref()
    }
}

impl Serialize for Reason {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Reason {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(String::deserialize(from)?.as_str().into())
    }
}
