use std::fmt;

use corelane_model::Reason;

/// A condition's `reason`. Users see the names of the variants.
#[derive(Debug)]
pub enum Cause {
    /// Shown as the agent gave it.
    FailedStart(Reason),
    InvalidSpec,
    InvalidReference,
    ConfigTooLarge,
    NotAllowed,
    TokenUnavailable,
    NoAgents,
    NeverStarted,
    Starting,
    Started,

    NoNodes,
    Applying,
    RuntimeRefused,
    EgressFailed,
    UnknownService,
    Applied,
    NoOverlap,
    Overlap,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FailedStart(reason) => write!(f, "{reason}"),
            own => write!(f, "{own:?}"),
        }
    }
}
