/// Why a request is not let in. It never quotes a credential.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Unauthenticated(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("the API server is not answering, and this node has no earlier decision to go by")]
    Undecided,
    #[error("too many access checks are waiting for this caller, its account or its namespace")]
    Throttled,
}

impl Refusal {
    pub fn unauthenticated(cause: impl Into<String>) -> Self {
        Self::Unauthenticated(cause.into())
    }
}
