//! The headers that tie a call to a trace.

use http::{HeaderMap, HeaderName};

pub(crate) const TRACE_PARENT: HeaderName = HeaderName::from_static("traceparent");
pub(crate) const TRACE_STATE: HeaderName = HeaderName::from_static("tracestate");
static TRACE_HEADERS: [HeaderName; 4] = [
    TRACE_PARENT,
    TRACE_STATE,
    HeaderName::from_static("baggage"),
    HeaderName::from_static("x-amzn-trace-id"),
];

/// Copies the trace headers that `to` lacks.
pub(crate) fn inherit_trace(from: &HeaderMap, to: &mut HeaderMap) {
    let has_own_trace = to.contains_key(TRACE_PARENT);
    for name in from.keys().filter(|name| TRACE_HEADERS.contains(name)) {
        // A state belongs to the span that it came with.
        if to.contains_key(name) || (has_own_trace && name == TRACE_STATE) {
            continue;
        }
        for value in from.get_all(name) {
            to.append(name, value.clone());
        }
    }
}
