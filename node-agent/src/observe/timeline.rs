//! What became of one call.

use std::{sync::Arc, time::Duration};

use corelane_scheduler::Prospect;
use http::{StatusCode, uri::PathAndQuery};
use tokio::time::Instant;

use super::{history::History, outcome::Outcome, series::Series};
use crate::common::{
    call::{CallId, Timings},
    error::CallError,
    limits::MAX_FUNCTION_BYTES,
};

/// What became of a call on this node.
pub(crate) struct Timeline {
    pub(crate) id: CallId,
    /// Any caller's text, unless `is_served`.
    pub(crate) function: Arc<str>,
    /// Whether this node has the function.
    pub(crate) is_served: bool,
    pub(crate) path: Option<PathAndQuery>,
    pub(crate) payload_bytes: u64,
    /// At the first node that it came to.
    pub(crate) arrival: Instant,
    pub(crate) end: Instant,
    /// How long it had waited on the peer that forwarded it, which has a timeline of it too.
    pub(crate) from_peer: Option<Duration>,
    /// `None` if it never came to the queue.
    pub(crate) prospect: Option<Prospect>,
    /// A peer's, if it was forwarded. For a call that never started, all is `queue`.
    pub(crate) timings: Timings,
    /// If it ran here.
    pub(crate) run: Option<Run>,
    pub(crate) sandbox: Option<Arc<History>>,
    pub(crate) forwarded: Option<Forwarded>,
    /// The function's, if it began to answer.
    pub(crate) status: Option<StatusCode>,
    /// `None` if the answer was whole.
    pub(crate) error: Option<CallError>,
    /// Its function's metrics, if that has its own.
    pub(crate) series: Option<Arc<Series>>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Run {
    pub(crate) cpu: Option<Duration>,
    pub(crate) core: Option<u32>,
    pub(crate) shared_cores: Option<usize>,
    pub(crate) memory: u64,
    /// From its first pause to the end of its last, on the scheduler's clock.
    pub(crate) pauses: Option<(Duration, Duration)>,
}

#[derive(Clone)]
pub(crate) struct Forwarded {
    pub(crate) peer: String,
    /// Since its arrival.
    pub(crate) after: Duration,
}

impl Timeline {
    pub(crate) fn new(id: CallId, arrival: Instant) -> Self {
        Self {
            id,
            function: Arc::default(),
            is_served: false,
            path: None,
            payload_bytes: 0,
            arrival,
            end: arrival,
            from_peer: None,
            prospect: None,
            timings: Timings::default(),
            run: None,
            sandbox: None,
            forwarded: None,
            status: None,
            error: None,
            series: None,
        }
    }

    /// `served` is the node's own copy of the name.
    pub(crate) fn name(&mut self, function: &str, served: Option<&Arc<str>>) {
        let given = || function[..function.floor_char_boundary(MAX_FUNCTION_BYTES)].into();
        self.is_served = served.is_some();
        self.function = served.cloned().unwrap_or_else(given);
    }

    pub(super) fn has_failed(&self) -> bool {
        self.error.is_some() || self.status.is_some_and(|it| it.is_server_error())
    }

    /// `None` if another node counts the call, or will: each is counted once in a cluster.
    pub(super) fn outcome(&self) -> Option<Outcome> {
        let error = self.error.as_ref();
        let is_ours = if self.forwarded.is_some() {
            error.is_some_and(|it| !it.may_have_started() || matches!(it, CallError::PeerLost(_)))
        } else if self.from_peer.is_some() {
            // A refusal goes back, and the call may yet run elsewhere.
            error.is_none_or(CallError::may_have_started)
        } else {
            true
        };
        is_ours.then(|| match error {
            Some(error) => Outcome::of_error(error),
            None if self.status.is_some_and(|it| it.is_server_error()) => Outcome::FunctionError,
            None => Outcome::Ok,
        })
    }

    pub(super) fn close(&mut self) {
        if self.status.is_none() && self.error.is_none() {
            self.error = Some(CallError::CallerGone);
        }
        // A call that ran has just read the clock.
        if self.run.is_none() {
            self.end = Instant::now();
        }
        if self.run.is_none() && self.timings.total().is_zero() {
            let left = self.forwarded.as_ref().map(|it| it.after);
            self.timings.queue = left.unwrap_or(self.end - self.arrival);
        }
    }
}
