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

use crate::common::headers::trace::{TRACE_PARENT, TRACE_STATE};

/// What W3C asks us to carry of a state. Each span in the queue holds a copy.
const MAX_HEADER_BYTES: usize = 512;
/// Says that the trace's id is random, which stays true for as long as the id does.
const RANDOM_FLAG: u8 = 2;

struct Headers<T>(T);

impl Extractor for Headers<&HeaderMap> {
    fn get(&self, name: &str) -> Option<&str> {
        let value = self.0.get(name).filter(|it| it.len() <= MAX_HEADER_BYTES);
        let value = value?.to_str().ok()?;
        let is_alone = || self.0.get_all(name).iter().count() == 1;
        (name != TRACE_PARENT || (is_alone() && flags(value).is_some())).then_some(value)
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keys().map(|name| name.as_str()).collect()
    }
}

/// We add nothing to the state, so it goes on as it came.
impl Injector for Headers<&mut HeaderMap> {
    fn set(&mut self, name: &str, value: String) {
        let Some(own) = flags(&value).filter(|_| name == TRACE_PARENT) else {
            return;
        };
        let former = self
            .0
            .get(TRACE_PARENT)
            .and_then(|it| flags(it.to_str().ok()?));
        let flags = own | (former.unwrap_or(0) & RANDOM_FLAG);
        if let Ok(value) =
            HeaderValue::try_from(format!("{}{flags:02x}", &value[..value.len() - 2]))
        {
            self.0.insert(TRACE_PARENT, value);
        }
    }
}

/// Those of a well-formed `traceparent`. The SDK would also take short ids, and pad them.
fn flags(parent: &str) -> Option<u8> {
    let mut fields = parent.split('-');
    let mut field = |length| {
        let is_hex = |it: &str| it.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'));
        fields.next().filter(|it| it.len() == length && is_hex(it))
    };
    let (version, _, _, flags) = (field(2)?, field(32)?, field(16)?, field(2)?);
    // Later versions may add fields.
    let is_whole = version != "00" || fields.next().is_none();
    u8::from_str_radix(flags, 16).ok().filter(|_| is_whole)
}

fn read(headers: &HeaderMap) -> Context {
    TraceContextPropagator::new().extract_with_context(&Context::new(), &Headers(headers))
}

/// The caller's span, if it names a valid one. If not, its state belongs to no trace, and goes.
pub(super) fn take_parent(headers: &mut HeaderMap) -> Context {
    let parent = read(headers);
    if !parent.has_active_span() {
        headers.remove(TRACE_PARENT);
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
