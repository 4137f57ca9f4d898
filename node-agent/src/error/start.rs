//! Every way that a sandbox can fail to start.

use std::time::Duration;

use corelane_crds::{format_bytes, format_duration};

/// Why a function has no sandbox to offer.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum StartError {
    #[error("the function's image is not available: {0}")]
    Image(String),
    #[error("the node has no valid {0}; the Function's status says why")]
    NoToken(String),
    #[error("the function could not start: {0}")]
    Failed(String),
    #[error("the function did not {signal} within its startupTimeout of {}", format_duration(*limit))]
    Timeout {
        signal: &'static str,
        limit: Duration,
    },
    #[error(
        "the function ran out of memory as it started: killed at its {} memory limit",
        format_bytes(*.0)
    )]
    OutOfMemory(u64),
    #[error(
        "the function's memory of {} is more than the node's whole memoryPool of {}",
        format_bytes(*memory), format_bytes(*pool)
    )]
    ExceedsPool { memory: u64, pool: u64 },
    #[error("the FunctionPolicy {0}")]
    NotAllowed(String),
    #[error("{0}")]
    RuntimeRefused(String),
    #[error("{}{}", .0, Root::Denied.hint())]
    WithoutRoot(Box<Self>),
}

/// What became of an image's wish to run as root.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Root {
    NotAsked,
    Denied,
    Granted,
}

impl Root {
    pub(super) fn hint(self) -> &'static str {
        match self {
            Self::NotAsked | Self::Granted => "",
            Self::Denied => {
                " (its image asks for root, but ran as an unprivileged user on a read-only file \
                 system; if it needs root, the platform team can add its namespace to the \
                 FunctionPolicy's allowRoot.namespaces)"
            }
        }
    }
}

pub(crate) struct StartFailure {
    pub(crate) error: StartError,
    /// The function's last words, for its owners. Callers see only the error.
    pub(crate) output: Vec<String>,
}

impl StartFailure {
    pub(crate) const MAX_EXPLANATION_BYTES: usize = 2048;

    /// The function's runtime said that it cannot go on, and why.
    pub(crate) fn of_init(cause: String, explanation: &[u8]) -> Self {
        let kept = &explanation[..explanation.len().min(Self::MAX_EXPLANATION_BYTES)];
        Self {
            error: StartError::Failed(cause),
            output: String::from_utf8_lossy(kept)
                .lines()
                .map(String::from)
                .collect(),
        }
    }
}

impl From<StartError> for StartFailure {
    fn from(error: StartError) -> Self {
        let output = Vec::new();
        Self { error, output }
    }
}

impl StartError {
    /// Mentions root where the lack of it may be the cause.
    pub(crate) fn given(self, root: Root) -> Self {
        match self {
            Self::Failed(_) | Self::Timeout { .. } if root == Root::Denied => {
                Self::WithoutRoot(Box::new(self))
            }
            other => other,
        }
    }

    pub(crate) fn replaced() -> Self {
        Self::Failed("its revision has just been replaced".to_owned())
    }

    pub(crate) fn reason(&self) -> &'static str {
        match self {
            Self::Image(_) => "ImagePullFailed",
            Self::NoToken(_) => "TokenUnavailable",
            Self::Failed(_) => "StartFailed",
            Self::Timeout { .. } => "StartupTimeout",
            Self::OutOfMemory(_) => "OutOfMemory",
            Self::ExceedsPool { .. } => "ExceedsMemoryPool",
            Self::NotAllowed(_) => "NotAllowed",
            Self::RuntimeRefused(_) => "RuntimeRefused",
            Self::WithoutRoot(error) => error.reason(),
        }
    }
}
