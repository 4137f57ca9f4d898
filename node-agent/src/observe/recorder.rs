//! The one point at which every call ends, whichever way it does.

use std::{sync::Arc, time::Duration};

use corelane_proto::Waiting;
use http::HeaderMap;
use http_body::Body;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{causes, observer::Observer, timeline::Timeline, traces::CallSpan};
use crate::common::{
    call::{Call, Timings},
    error::CallError,
};

/// Held by each task that works for a call, which ends when the last lets go. Its lock is taken
/// before the node's, so nothing under that may hold one.
#[derive(Clone)]
pub(crate) struct Recorder(Arc<Shared>);

struct Shared {
    observer: Observer,
    timeline: Mutex<Timeline>,
    /// `None` while traces are off.
    span: Option<Mutex<Box<CallSpan>>>,
}

impl Recorder {
    /// For a call that has no request, as it was refused before that.
    pub(crate) fn begin(observer: &Observer, timeline: Timeline) -> Self {
        Self::new(observer, timeline, None)
    }

    /// `from_peer` is how long it has waited on the peer that forwarded it.
    pub(crate) fn for_call(
        observer: &Observer,
        call: &mut Call,
        from_peer: Option<Duration>,
    ) -> Self {
        let now = Instant::now();
        let arrival = from_peer.and_then(|waited| now.checked_sub(waited));
        let mut timeline = Timeline::new(call.id, arrival.unwrap_or(now));
        timeline.from_peer = from_peer;
        timeline.path = call.request.uri().path_and_query().cloned();
        timeline.payload_bytes = call.request.body().size_hint().lower();
        Self::new(
            observer,
            timeline,
            CallSpan::begin(call.request.headers_mut()),
        )
    }

    fn new(observer: &Observer, timeline: Timeline, span: Option<Box<CallSpan>>) -> Self {
        Self(Arc::new(Shared {
            observer: observer.clone(),
            timeline: Mutex::new(timeline),
            span: span.map(Mutex::new),
        }))
    }

    pub(crate) fn note<T>(&self, change: impl FnOnce(&mut Timeline) -> T) -> T {
        change(&mut self.0.timeline.lock())
    }

    /// The call has a sandbox. `headers` get the span that the function's own go below.
    pub(crate) fn begin_run(&self, cold_start: Option<Duration>, headers: &mut HeaderMap) {
        if let Some(span) = &self.0.span {
            span.lock().run(cold_start, headers);
        }
    }

    /// For a forwarded call whose caller gets its id, and the reply's start, before it has ended.
    pub(crate) fn relay(&self, so_far: Timings) {
        self.note(|timeline| {
            timeline.timings = so_far;
            self.0.observer.note_relayed(timeline);
        });
    }

    /// Adds what is known of its cause. `waiting` says whether a function's calls mostly wait.
    pub(crate) fn with_cause(
        &self,
        error: CallError,
        waiting: impl FnOnce(&str) -> Option<Waiting>,
    ) -> CallError {
        self.note(|timeline| causes::add(timeline, error, waiting))
    }

    /// The first error stands, as it is the one that the caller gets.
    pub(crate) fn fail(&self, error: &CallError) {
        self.note(|timeline| _ = timeline.error.get_or_insert_with(|| error.clone()));
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let timeline = self.timeline.get_mut();
        timeline.close();
        if let Some(span) = self.span.take() {
            span.into_inner().end(timeline);
        }
        self.observer.record(timeline);
    }
}
