//! What became of one call, over either protocol.

use corelane_lab::Micros;
use corelane_model::Reason;

#[derive(Default)]
pub(super) struct Reply {
    pub(super) failure: Option<Failure>,
    pub(super) node: Option<String>,
    pub(super) core: Option<u32>,
    pub(super) cold: bool,
    /// How long the function had the call, running or paused.
    pub(super) run: Option<Micros>,
}

pub(super) struct Failure {
    /// What failures are counted by. Where no node gave one, it is our own.
    pub(super) reason: Reason,
    pub(super) message: String,
}

impl Failure {
    pub(super) fn of_status(status: u32, body: &[u8]) -> Option<Self> {
        (status >= 400).then(|| Self {
            reason: Reason::Other(format!("Status{status}").into()),
            message: String::from_utf8_lossy(&body[..body.len().min(500)]).into_owned(),
        })
    }

    pub(super) fn of_connection(error: impl Into<anyhow::Error>) -> Self {
        Self {
            reason: Reason::Other("ConnectionFailed".into()),
            message: error.into().root_cause().to_string(),
        }
    }
}
