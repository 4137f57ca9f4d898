//! Every way that a call can end without the function's answer.

mod start;

use std::time::Duration;

use corelane_auth::Refusal;
use corelane_model::{Reason, format_bytes, format_duration};
use corelane_proto::header;
use http::{HeaderMap, HeaderValue, StatusCode};
use tonic::Code;

pub use self::start::StartFailure;
pub(crate) use self::start::{Root, StartError, Termination, root_hint};
use super::limits::{MAX_DEPTH, MAX_PAYLOAD_BYTES};

/// How long a caller should leave an overloaded node alone.
const RETRY_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, thiserror::Error)]
pub enum CallError {
    #[error("{0}")]
    Malformed(String),
    /// A malformed request for which its protocol prescribes the status.
    #[error("{0}")]
    Unsupported(String, Code, StatusCode),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("this address has too many requests on their way in, or too many replies unread")]
    OverQuota,
    #[error(
        "a function may call another only for a call that it is serving, or in the time after its reply"
    )]
    NoParent,
    #[error("the call that made this one has ended")]
    ParentEnded,
    #[error("functions may call each other only {MAX_DEPTH} deep: is the recursion endless?")]
    TooDeep,
    #[error("this call and those that wait for it need more sandboxes at once than {0} allows")]
    ChainTooLarge(&'static str),
    #[error("all that {0} allows is held by calls that wait for other calls")]
    ChainBlocked(&'static str),
    #[error("the sandbox has too many connections open to CORELANE_URL")]
    TooManyChildren,
    #[error("there is no function {0:?}")]
    UnknownFunction(String),
    #[error("the payload is over the limit of {}", format_bytes(MAX_PAYLOAD_BYTES as u64))]
    PayloadTooLarge,
    #[error("the node's queue is full: it is at its policy's {0}")]
    QueueFull(&'static str),
    #[error(
        "other uploads leave this namespace no room: the policy's queue.maxBytes sets how much there is"
    )]
    NoUploadRoom,
    #[error("the call waited in the queue for its policy's queue.maxWait")]
    QueueTimeout,
    #[error("the node has not received its configuration yet")]
    NotReady,
    #[error("the node is shutting down")]
    Draining,
    #[error(transparent)]
    Start(#[from] StartError),
    #[error("the function crashed during the call, {}", .0.as_crash())]
    Crashed(Termination, Root),
    #[error("the function ran out of memory: killed at its {} memory limit", format_bytes(*.0))]
    OutOfMemory(u64),
    #[error("the function gave no valid reply: {0}")]
    BadReply(String),
    #[error("the caller read the reply too slowly, and was cut off")]
    CallerTooSlow,
    #[error("the caller went away before the reply ended")]
    CallerGone,
    #[error("the function answered, but unread replies to other callers left no room for it")]
    ReplyDropped,
    #[error("the node shut down during the call")]
    Interrupted,
    #[error("the function was killed at its timeout of {}", format_duration(*.0))]
    Timeout(Duration),
    #[error("the caller's deadline passed {}", if *started { "while the function ran" } else { "before the call could start" })]
    DeadlineExceeded { started: bool },
    #[error("the call needs another node: {0}")]
    NoPeer(String),
    #[error("the node that the call was handed to is lost: {0}")]
    PeerLost(String),
    #[error("{}", .0.message)]
    Relayed(Box<Relayed>),
    #[error("{0} ({1})")]
    WithCause(Box<Self>, Box<str>),
}

/// A peer's error, which may be one that this release does not know.
#[derive(Clone, Debug)]
pub struct Relayed {
    pub(crate) reason: Reason,
    pub(crate) message: String,
    pub(crate) code: Code,
    pub(crate) status: StatusCode,
    pub(crate) may_have_started: bool,
    pub(crate) node: Option<HeaderValue>,
}

impl CallError {
    pub(crate) fn malformed(cause: &str) -> Self {
        Self::Malformed(cause.to_owned())
    }

    pub(crate) fn reason(&self) -> Reason {
        match self {
            Self::Malformed(_) | Self::Unsupported(..) => Reason::MalformedRequest,
            Self::Refused(Refusal::Unauthenticated(_)) => Reason::Unauthenticated,
            Self::Refused(Refusal::Forbidden(_)) => Reason::PermissionDenied,
            Self::Refused(Refusal::Undecided) => Reason::AccessUndecided,
            Self::Refused(Refusal::Throttled) | Self::OverQuota => Reason::TooManyRequests,
            Self::UnknownFunction(_) => Reason::UnknownFunction,
            Self::NoParent => Reason::NoParent,
            Self::ParentEnded => Reason::ParentEnded,
            Self::TooDeep => Reason::TooDeep,
            Self::ChainTooLarge(_) => Reason::ChainTooLarge,
            Self::ChainBlocked(_) => Reason::ChainBlocked,
            Self::TooManyChildren => Reason::TooManyRequests,
            Self::PayloadTooLarge => Reason::PayloadTooLarge,
            Self::QueueFull(_) | Self::NoUploadRoom => Reason::QueueFull,
            Self::QueueTimeout => Reason::QueueTimeout,
            Self::NotReady => Reason::NotReady,
            Self::Draining => Reason::Draining,
            Self::Start(error) => error.reason(),
            Self::Crashed(..) => Reason::Crashed,
            Self::OutOfMemory(_) => Reason::OutOfMemory,
            Self::BadReply(_) => Reason::BadReply,
            Self::CallerTooSlow => Reason::CallerTooSlow,
            Self::CallerGone => Reason::CallerGone,
            Self::ReplyDropped => Reason::ReplyDropped,
            Self::Interrupted => Reason::Interrupted,
            Self::Timeout(_) => Reason::Timeout,
            Self::DeadlineExceeded { .. } => Reason::DeadlineExceeded,
            Self::NoPeer(_) => Reason::NoPeer,
            Self::PeerLost(_) => Reason::PeerLost,
            Self::Relayed(error) => error.reason.clone(),
            Self::WithCause(error, _) => error.reason(),
        }
    }

    pub(crate) fn codes(&self) -> (Code, StatusCode) {
        match self {
            Self::Malformed(_) => (Code::InvalidArgument, StatusCode::BAD_REQUEST),
            Self::Unsupported(_, code, status) => (*code, *status),
            Self::Refused(Refusal::Unauthenticated(_)) => {
                (Code::Unauthenticated, StatusCode::UNAUTHORIZED)
            }
            Self::Refused(Refusal::Forbidden(_)) => (Code::PermissionDenied, StatusCode::FORBIDDEN),
            Self::Refused(Refusal::Undecided) => {
                (Code::Unavailable, StatusCode::SERVICE_UNAVAILABLE)
            }
            Self::Refused(Refusal::Throttled) | Self::OverQuota => {
                (Code::ResourceExhausted, StatusCode::TOO_MANY_REQUESTS)
            }
            Self::UnknownFunction(_) => (Code::NotFound, StatusCode::NOT_FOUND),
            Self::NoParent | Self::ParentEnded => (Code::Aborted, StatusCode::CONFLICT),
            Self::TooDeep => (Code::Aborted, StatusCode::LOOP_DETECTED),
            Self::ChainTooLarge(_) => (Code::Unavailable, StatusCode::SERVICE_UNAVAILABLE),
            Self::TooManyChildren | Self::ChainBlocked(_) => {
                (Code::ResourceExhausted, StatusCode::TOO_MANY_REQUESTS)
            }
            Self::PayloadTooLarge => (Code::ResourceExhausted, StatusCode::PAYLOAD_TOO_LARGE),
            Self::QueueFull(_) | Self::NoUploadRoom | Self::QueueTimeout => {
                (Code::ResourceExhausted, StatusCode::TOO_MANY_REQUESTS)
            }
            Self::Relayed(error) => (error.code, error.status),
            Self::WithCause(error, _) => error.codes(),
            Self::NotReady | Self::Draining | Self::NoPeer(_) | Self::Start(_) => {
                (Code::Unavailable, StatusCode::SERVICE_UNAVAILABLE)
            }
            Self::Crashed(..)
            | Self::OutOfMemory(_)
            | Self::BadReply(_)
            | Self::CallerTooSlow
            | Self::CallerGone
            | Self::ReplyDropped
            | Self::PeerLost(_)
            | Self::Interrupted => (Code::Internal, StatusCode::BAD_GATEWAY),
            Self::Timeout(_) | Self::DeadlineExceeded { .. } => {
                (Code::DeadlineExceeded, StatusCode::GATEWAY_TIMEOUT)
            }
        }
    }

    pub(crate) fn retry_delay(&self) -> Option<Duration> {
        (self.codes().1 == StatusCode::TOO_MANY_REQUESTS).then_some(RETRY_DELAY)
    }

    /// Whether the peer that gave it surely did not start the call, and this node might.
    pub(crate) fn may_go_back(&self) -> bool {
        let is_hopeless = matches!(
            self.codes().1,
            StatusCode::BAD_REQUEST | StatusCode::GATEWAY_TIMEOUT
        );
        !self.may_have_started() && !is_hopeless && self.reason() != Reason::QueueTimeout
    }

    /// Whether another node might take the call. A function that cannot start would fail there too.
    pub(crate) fn is_about_the_node(&self) -> bool {
        use Reason::{Draining, NoPeer, NotReady, QueueFull, UnknownFunction};
        matches!(
            self.reason(),
            QueueFull | Draining | NotReady | NoPeer | UnknownFunction
        )
    }

    /// Says what went wrong, and whether a retry is safe.
    pub(crate) fn headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        let reason = self.reason().as_str().try_into();
        let reason = reason.expect("a reason is one word");
        headers.insert(header::ERROR, reason);
        if let Self::Relayed(error) = self
            && let Some(node) = &error.node
        {
            headers.insert(header::NODE, node.clone());
        }
        if !self.may_have_started() {
            headers.insert(header::NOT_STARTED, HeaderValue::from_static("true"));
        }
        headers
    }

    pub(crate) fn may_have_started(&self) -> bool {
        match self {
            Self::Malformed(_)
            | Self::Unsupported(..)
            | Self::Refused(_)
            | Self::OverQuota
            | Self::NoParent
            | Self::TooDeep
            | Self::ChainTooLarge(_)
            | Self::ChainBlocked(_)
            | Self::TooManyChildren
            | Self::UnknownFunction(_)
            | Self::PayloadTooLarge
            | Self::QueueFull(_)
            | Self::NoUploadRoom
            | Self::QueueTimeout
            | Self::NotReady
            | Self::Draining
            | Self::NoPeer(_)
            | Self::Start(_) => false,
            Self::Crashed(..)
            | Self::OutOfMemory(_)
            | Self::BadReply(_)
            | Self::CallerTooSlow
            | Self::CallerGone
            | Self::ReplyDropped
            | Self::Interrupted
            | Self::PeerLost(_)
            | Self::ParentEnded
            | Self::Timeout(_) => true,
            Self::Relayed(error) => error.may_have_started,
            Self::WithCause(error, _) => error.may_have_started(),
            Self::DeadlineExceeded { started } => *started,
        }
    }
}
