//! Why a call ended without the function's answer, or a revision did not start.

#[cfg(test)]
mod tests;

use std::{fmt, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

macro_rules! reasons {
    ($($name:ident),* $(,)?) => {
        /// Callers, metrics, status and saved runs all show a variant's name, so it must not change.
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Reason {
            $($name,)*
            /// One that this release does not know, from a newer node or from a file.
            Other(Arc<str>),
        }

        impl Reason {
            pub const KNOWN: &[Self] = &[$(Self::$name),*];

            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$name => stringify!($name),)*
                    Self::Other(name) => name,
                }
            }
        }
    };
}

reasons! {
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
}

impl From<&str> for Reason {
    fn from(name: &str) -> Self {
        let known = Self::KNOWN.iter().find(|it| it.as_str() == name);
        known.cloned().unwrap_or_else(|| Self::Other(name.into()))
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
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
