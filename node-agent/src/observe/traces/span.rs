//! A call's span, and those of its parts. They hold nothing that the caller wrote.

use std::time::{Duration, SystemTime};

use http::HeaderMap;
use opentelemetry::{
    Context, KeyValue,
    trace::{Span, SpanBuilder, SpanKind, Status, TraceContextExt},
};
use opentelemetry_sdk::trace::SdkTracer;

use super::{TRACER, context};
use crate::{common::error::CallError, observe::timeline::Timeline};

pub(crate) struct CallSpan {
    tracer: &'static SdkTracer,
    call: Context,
    /// Since when no part has covered the call's time.
    since: SystemTime,
    run: Option<Context>,
}

impl CallSpan {
    /// `None` while traces are off. It makes itself the parent in `headers`, for a peer.
    pub(crate) fn begin(headers: &mut HeaderMap) -> Option<Box<Self>> {
        let (tracer, since) = (TRACER.get()?, SystemTime::now());
        let parent = context::take_parent(headers);
        let span = SpanBuilder::from_name("call")
            .with_kind(SpanKind::Server)
            .with_start_time(since);
        let call = parent.with_span(span.start_with_context(tracer, &parent));
        context::pass_on(&call, headers);
        Some(Box::new(Self {
            tracer,
            call,
            since,
            run: None,
        }))
    }

    /// The call has a sandbox. The function's own spans and calls go below `run`.
    pub(crate) fn run(&mut self, cold_start: Option<Duration>, headers: &mut HeaderMap) {
        if !self.call.span().is_recording() {
            return;
        }
        let now = SystemTime::now();
        // Its first sandbox was dead.
        if let Some(former) = self.run.take() {
            former.span().end_with_timestamp(self.since);
        }
        self.part("queue", now - cold_start.unwrap_or_default());
        if cold_start.is_some() {
            self.part("cold start", now);
        }
        let span = SpanBuilder::from_name("run").with_start_time(now);
        let run = (self.call).with_span(span.start_with_context(self.tracer, &self.call));
        context::pass_on(&run, headers);
        (self.since, self.run) = (now, Some(run));
    }

    pub(crate) fn end(mut self, timeline: &Timeline) {
        if !self.call.span().is_recording() {
            return;
        }
        let now = SystemTime::now();
        match (&self.run, &timeline.forwarded) {
            (Some(run), _) => {
                let paused = timeline.timings.paused.as_secs_f64();
                (run.span()).set_attribute(KeyValue::new("corelane.paused_seconds", paused));
                run.span().end_with_timestamp(now);
            }
            (None, Some(forwarded)) => self.part("queue", now.min(self.since + forwarded.after)),
            (None, None) => self.part("queue", now),
        }
        let span = self.call.span();
        if timeline.is_served {
            span.update_name(format!("call {}", timeline.function));
        }
        span.set_attributes(attributes(timeline));
        if let Some(kind) = error_type(timeline) {
            span.set_attribute(KeyValue::new("error.type", kind.clone()));
            span.set_status(Status::error(kind));
        }
        span.end_with_timestamp(now);
    }

    /// Records a part that is over.
    fn part(&mut self, name: &'static str, end: SystemTime) {
        let end = end.max(self.since);
        let span = SpanBuilder::from_name(name).with_start_time(self.since);
        (span.start_with_context(self.tracer, &self.call)).end_with_timestamp(end);
        self.since = end;
    }
}

fn attributes(timeline: &Timeline) -> impl Iterator<Item = KeyValue> {
    let function = timeline.is_served.then(|| timeline.function.clone());
    let is_cold = timeline.run.map(|_| timeline.timings.cold_start.is_some());
    let status = timeline.status.map(|it| i64::from(it.as_u16()));
    let expected = timeline.prospect.and_then(|it| it.expected);
    let core = timeline.run.and_then(|it| it.core);
    [
        Some(KeyValue::new("faas.invocation_id", timeline.id.to_string())),
        function.map(|it| KeyValue::new("faas.name", it)),
        is_cold.map(|it| KeyValue::new("faas.coldstart", it)),
        status.map(|it| KeyValue::new("http.response.status_code", it)),
        expected.map(|it| KeyValue::new("corelane.expected_seconds", it.as_secs_f64())),
        core.map(|it| KeyValue::new("corelane.core", i64::from(it))),
        (timeline.forwarded.as_ref()).map(|it| KeyValue::new("corelane.peer", it.peer.clone())),
    ]
    .into_iter()
    .flatten()
}

/// An error's message may quote the request, so only its reason is told.
fn error_type(timeline: &Timeline) -> Option<String> {
    let status = timeline.status.filter(|it| it.is_server_error());
    let reason = timeline.error.as_ref().map(CallError::reason);
    (reason.map(|it| it.to_string())).or_else(|| status.map(|it| it.as_str().to_owned()))
}
