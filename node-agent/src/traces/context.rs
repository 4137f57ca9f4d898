//! W3C trace context in a call's headers.

#[cfg(test)]
mod tests;

use http::{HeaderMap, HeaderValue};
use opentelemetry::{
    Context,
    propagation::{Extractor, Injector, TextMapPropagator},
    trace::TraceContextExt,
};
use opentelemetry_sdk::propagation::TraceContextPropagator;

use crate::family::{TRACE_PARENT, TRACE_STATE};

/// What W3C asks us to carry of a state. Each span in the queue holds a copy.
const MAX_HEADER_BYTES: usize = 512;

struct Headers<T>(T);

impl Extractor for Headers<&HeaderMap> {
    fn get(&self, name: &str) -> Option<&str> {
        let value = self.0.get(name).filter(|it| it.len() <= MAX_HEADER_BYTES);
        value?.to_str().ok()
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keys().map(|name| name.as_str()).collect()
    }
}

/// We add nothing to the state, so it goes on as it came.
impl Injector for Headers<&mut HeaderMap> {
    fn set(&mut self, name: &str, value: String) {
        if name == TRACE_PARENT
            && let Ok(value) = HeaderValue::try_from(value)
        {
            self.0.insert(TRACE_PARENT, value);
        }
    }
}

fn read(headers: &HeaderMap) -> Context {
    TraceContextPropagator::new().extract_with_context(&Context::new(), &Headers(headers))
}

/// The caller's span, if it names a valid one. If not, its state belongs to no trace, and goes.
pub(super) fn take_parent(headers: &mut HeaderMap) -> Context {
    let parent = read(headers);
    if !parent.has_active_span() {
        headers.remove(TRACE_STATE);
    }
    parent
}

pub(super) fn pass_on(context: &Context, headers: &mut HeaderMap) {
    TraceContextPropagator::new().inject_context(context, &mut Headers(headers));
}

/// A `traceparent` in X-Ray's form, the only one that Lambda's runtimes take.
pub(crate) fn xray_header(headers: &HeaderMap) -> Option<String> {
    let context = headers.contains_key(TRACE_PARENT).then(|| read(headers))?;
    let span = context.span();
    let parent = Some(span.span_context()).filter(|it| it.is_valid())?;
    let trace = parent.trace_id().to_string();
    let (id, sampled) = (parent.span_id(), u8::from(parent.is_sampled()));
    let (time, rest) = trace.split_at(8);
    Some(format!(
        "Root=1-{time}-{rest};Parent={id};Sampled={sampled}"
    ))
}
