//! Every way that a call can end without the function's answer.

use std::time::Duration;

use corelane_crds::{format_bytes, format_duration};
use corelane_proto::header;
use http::{HeaderMap, HeaderValue, StatusCode};
use tonic::Code;

use crate::call::MAX_PAYLOAD_BYTES;

/// How long a caller should leave an overloaded node alone.
const RETRY_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum CallError {
    #[error("{0}")]
    Malformed(String),
    #[error("there is no function {0:?}")]
    UnknownFunction(String),
    #[error("the payload is over the limit of {}", format_bytes(MAX_PAYLOAD_BYTES as u64))]
    PayloadTooLarge,
    #[error("the node's queue is full: it is at its policy's {0}")]
    QueueFull(&'static str),
    #[error("the call waited in the queue for its policy's queue.maxWait")]
    QueueTimeout,
    #[error("the node has not received its configuration yet")]
    NotReady,
    #[error("the node is shutting down")]
    Draining,
    #[error(transparent)]
    Start(#[from] StartError),
    #[error("the function crashed during the call, with exit code {0}")]
    Crashed(u32),
    #[error("the function ran out of memory: killed at its {} memory limit", format_bytes(*.0))]
    OutOfMemory(u64),
    #[error("the function gave no valid reply: {0}")]
    BadReply(String),
    #[error("the node shut down during the call")]
    Interrupted,
    #[error("the function was killed at its timeout of {}", format_duration(*.0))]
    Timeout(Duration),
    #[error("the caller's deadline passed {}", if *started { "while the function ran" } else { "before the call could start" })]
    DeadlineExceeded { started: bool },
}

/// Why a function has no sandbox to offer.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum StartError {
    #[error("the function's image is not available: {0}")]
    Image(String),
    #[error("the function could not start: {0}")]
    Failed(String),
    #[error("the function did not listen on $PORT within its startupTimeout of {}", format_duration(*.0))]
    Timeout(Duration),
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
}

impl StartError {
    pub(crate) fn replaced() -> Self {
        Self::Failed("its revision has just been replaced".to_owned())
    }

    pub(crate) fn reason(&self) -> &'static str {
        match self {
            Self::Image(_) => "ImagePullFailed",
            Self::Failed(_) => "StartFailed",
            Self::Timeout(_) => "StartupTimeout",
            Self::OutOfMemory(_) => "OutOfMemory",
            Self::ExceedsPool { .. } => "ExceedsMemoryPool",
        }
    }
}

impl CallError {
    pub(crate) fn malformed(cause: &str) -> Self {
        Self::Malformed(cause.to_owned())
    }

    pub(crate) fn reason(&self) -> &'static str {
        match self {
            Self::Malformed(_) => "MalformedRequest",
            Self::UnknownFunction(_) => "UnknownFunction",
            Self::PayloadTooLarge => "PayloadTooLarge",
            Self::QueueFull(_) => "QueueFull",
            Self::QueueTimeout => "QueueTimeout",
            Self::NotReady => "NotReady",
            Self::Draining => "Draining",
            Self::Start(error) => error.reason(),
            Self::Crashed(_) => "Crashed",
            Self::OutOfMemory(_) => "OutOfMemory",
            Self::BadReply(_) => "BadReply",
            Self::Interrupted => "Interrupted",
            Self::Timeout(_) => "Timeout",
            Self::DeadlineExceeded { .. } => "DeadlineExceeded",
        }
    }

    pub(crate) fn codes(&self) -> (Code, StatusCode) {
        match self {
            Self::Malformed(_) => (Code::InvalidArgument, StatusCode::BAD_REQUEST),
            Self::UnknownFunction(_) => (Code::NotFound, StatusCode::NOT_FOUND),
            Self::PayloadTooLarge => (Code::ResourceExhausted, StatusCode::PAYLOAD_TOO_LARGE),
            Self::QueueFull(_) | Self::QueueTimeout => {
                (Code::ResourceExhausted, StatusCode::TOO_MANY_REQUESTS)
            }
            Self::NotReady | Self::Draining | Self::Start(_) => {
                (Code::Unavailable, StatusCode::SERVICE_UNAVAILABLE)
            }
            Self::Crashed(_) | Self::OutOfMemory(_) | Self::BadReply(_) | Self::Interrupted => {
                (Code::Internal, StatusCode::BAD_GATEWAY)
            }
            Self::Timeout(_) | Self::DeadlineExceeded { .. } => {
                (Code::DeadlineExceeded, StatusCode::GATEWAY_TIMEOUT)
            }
        }
    }

    pub(crate) fn retry_delay(&self) -> Option<Duration> {
        (self.codes().1 == StatusCode::TOO_MANY_REQUESTS).then_some(RETRY_DELAY)
    }

    /// Says what went wrong, and whether a retry is safe.
    pub(crate) fn headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        headers.insert(header::ERROR, HeaderValue::from_static(self.reason()));
        if !self.may_have_started() {
            headers.insert(header::NOT_STARTED, HeaderValue::from_static("true"));
        }
        headers
    }

    fn may_have_started(&self) -> bool {
        match self {
            Self::Malformed(_)
            | Self::UnknownFunction(_)
            | Self::PayloadTooLarge
            | Self::QueueFull(_)
            | Self::QueueTimeout
            | Self::NotReady
            | Self::Draining
            | Self::Start(_) => false,
            Self::Crashed(_)
            | Self::OutOfMemory(_)
            | Self::BadReply(_)
            | Self::Interrupted
            | Self::Timeout(_) => true,
            Self::DeadlineExceeded { started } => *started,
        }
    }
}
