//! The one point at which every call ends, whichever way it does.

use std::{sync::Arc, time::Duration};

use corelane_scheduler::Prospect;
use http::{StatusCode, uri::PathAndQuery};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Node;
use crate::{
    common::{
        call::{CallId, MAX_FUNCTION_BYTES, Timings},
        error::CallError,
    },
    observe::{history::History, metrics::Series, traces::CallSpan},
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
    /// How long it had waited on the peer that handed it over, which has a timeline of it too.
    pub(crate) from_peer: Option<Duration>,
    /// `None` if it never came to the queue.
    pub(crate) prospect: Option<Prospect>,
    /// A peer's, if it moved. For a call that never started, all is `queue`.
    pub(crate) timings: Timings,
    /// If it ran here.
    pub(crate) run: Option<Run>,
    pub(crate) sandbox: Option<Arc<History>>,
    pub(crate) moved: Option<Move>,
    /// The function's, if it began to answer.
    pub(crate) status: Option<StatusCode>,
    /// `None` if the answer was whole.
    pub(crate) error: Option<CallError>,
    /// Its function's metrics, if that has its own.
    pub(crate) series: Option<Arc<Series>>,
    pub(crate) span: Option<Box<CallSpan>>,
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
pub(crate) struct Move {
    pub(crate) peer: String,
    /// Since its arrival.
    pub(crate) after: Duration,
}

/// Held by each task that works for a call, which ends when the last lets go. Its lock is taken
/// before the node's, so nothing under that may hold one.
#[derive(Clone)]
pub(crate) struct Recorder(Arc<Shared>);

struct Shared {
    node: Node,
    timeline: Mutex<Timeline>,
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
            moved: None,
            status: None,
            error: None,
            series: None,
            span: None,
        }
    }

    /// `served` is the node's own copy of the name.
    pub(crate) fn name(&mut self, function: &str, served: Option<&Arc<str>>) {
        let given = || function[..function.floor_char_boundary(MAX_FUNCTION_BYTES)].into();
        self.is_served = served.is_some();
        self.function = served.cloned().unwrap_or_else(given);
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.error.is_some() || self.status.is_some_and(|it| it.is_server_error())
    }

    fn close(&mut self) {
        if self.status.is_none() && self.error.is_none() {
            self.error = Some(CallError::CallerGone);
        }
        // A call that ran has just read the clock.
        if self.run.is_none() {
            self.end = Instant::now();
        }
        if self.run.is_none() && self.timings.total().is_zero() {
            let left = self.moved.as_ref().map(|it| it.after);
            self.timings.queue = left.unwrap_or(self.end - self.arrival);
        }
    }
}

impl Recorder {
    pub(crate) fn begin(node: &Node, timeline: Timeline) -> Self {
        let (node, timeline) = (node.clone(), Mutex::new(timeline));
        Self(Arc::new(Shared { node, timeline }))
    }

    pub(crate) fn note<T>(&self, change: impl FnOnce(&mut Timeline) -> T) -> T {
        change(&mut self.0.timeline.lock())
    }

    /// For a moved call whose caller gets its id, and the reply's start, before it has ended.
    pub(crate) fn relay(&self, so_far: Timings) {
        let node = &self.0.node.0;
        self.note(|timeline| {
            timeline.timings = so_far;
            node.recent.note_relayed(timeline, node.origin);
        });
    }

    pub(crate) fn with_cause(&self, error: CallError) -> CallError {
        self.note(|timeline| self.0.node.with_cause(timeline, error))
    }

    /// The first error stands, as it is the one that the caller gets.
    pub(crate) fn fail(&self, error: &CallError) {
        self.note(|timeline| _ = timeline.error.get_or_insert_with(|| error.clone()));
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let (node, timeline) = (&self.node, self.timeline.get_mut());
        timeline.close();
        node.0.metrics.calls.observe(timeline);
        if let Some(span) = timeline.span.take() {
            span.end(timeline);
        }
        node.0.recent.push(timeline, node.0.origin);
    }
}

impl Node {
    /// Ends a call that was refused before it could be invoked.
    pub(crate) fn turn_away(&self, id: CallId, function: &str, error: &CallError) {
        let mut timeline = Timeline::new(id, Instant::now());
        self.0.state.lock().name(&mut timeline, function);
        Recorder::begin(self, timeline).fail(error);
    }
}
