//! Every way that a sandbox can fail to start.

use std::{fmt, time::Duration};

use corelane_model::{Reason, format_bytes, format_duration};
use nix::sys::signal::Signal;

/// Why a function has no sandbox to offer.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum StartError {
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
    #[error("{0} ({1})")]
    WithCause(Box<Self>, Box<str>),
}

/// What became of an image's wish to run as root.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    NotAsked,
    Denied,
    Granted,
}

/// What programs print when they lack root or a writable file system, in lower case.
const DENIALS: [&str; 9] = [
    "permission denied",
    "read-only file system",
    "'eacces'",
    "'erofs'",
    "file.accessdeniedexception",
    "must be root",
    "must be run as root",
    "must run as root",
    "are you root",
];
/// Databases and SSH refuse in the same words.
const REMOTE_DENIALS: [&str; 3] = ["denied for ", "denied to ", "denied (publickey"];

/// Only if a function that was denied root has complained of something that root would mend.
pub(crate) fn root_hint<'a>(
    root: Root,
    last_lines: impl IntoIterator<Item = &'a String>,
) -> Option<&'static str> {
    let is_denial = |line: &String| {
        let line = line.to_lowercase();
        let has_any = |phrases: &[&str]| phrases.iter().any(|it| line.contains(it));
        has_any(&DENIALS) && !has_any(&REMOTE_DENIALS)
    };
    (root == Root::Denied && last_lines.into_iter().any(is_denial)).then_some(
        "it lacked a permission: its image asks for root, but ran as an unprivileged user on a \
         read-only file system; if it needs root, the platform team can add its namespace to the \
         FunctionPolicy's allowRoot.namespaces",
    )
}

/// How a program ended, from its code as a shell gives it. It reads as what the program did.
#[derive(Clone, Copy, Debug)]
pub struct Termination(pub(crate) u32);

impl Termination {
    fn signal(self) -> Option<Signal> {
        Signal::try_from(i32::try_from(self.0.checked_sub(128)?).ok()?).ok()
    }

    pub(super) fn as_crash(self) -> String {
        match self.signal() {
            Some(_) => format!("and {self}"),
            None => format!("with exit code {}", self.0),
        }
    }
}

impl fmt::Display for Termination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.signal() {
            Some(signal) => write!(f, "was killed by the signal {signal}"),
            None => write!(f, "exited with code {}", self.0),
        }
    }
}

pub struct StartFailure {
    pub(crate) error: StartError,
    /// The function's last lines, for its owners. Callers see only the error.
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

    pub(crate) fn with_root_hint(mut self, root: Root) -> Self {
        let hint = match &self.error {
            StartError::Failed(cause) => root_hint(root, self.output.iter().chain([cause])),
            StartError::Timeout { .. } => root_hint(root, &self.output),
            _ => None,
        };
        self.error = self.error.with_cause(hint);
        self
    }
}

impl From<StartError> for StartFailure {
    fn from(error: StartError) -> Self {
        let output = Vec::new();
        Self { error, output }
    }
}

impl StartError {
    pub(crate) fn with_cause(self, cause: Option<impl Into<Box<str>>>) -> Self {
        match cause {
            Some(cause) => Self::WithCause(Box::new(self), cause.into()),
            None => self,
        }
    }

    pub(crate) fn replaced() -> Self {
        Self::Failed("its revision has just been replaced".to_owned())
    }

    pub(crate) fn reason(&self) -> Reason {
        match self {
            Self::Image(_) => Reason::ImagePullFailed,
            Self::NoToken(_) => Reason::TokenUnavailable,
            Self::Failed(_) => Reason::StartFailed,
            Self::Timeout { .. } => Reason::StartupTimeout,
            Self::OutOfMemory(_) => Reason::OutOfMemory,
            Self::ExceedsPool { .. } => Reason::ExceedsMemoryPool,
            Self::NotAllowed(_) => Reason::NotAllowed,
            Self::RuntimeRefused(_) => Reason::RuntimeRefused,
            Self::WithCause(error, _) => error.reason(),
        }
    }
}
