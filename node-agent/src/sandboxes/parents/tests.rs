use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use http::{HeaderMap, Request};
use http_body_util::Full;
use tokio::time::Instant;

use super::{ParentGuard, Parents};
use crate::common::{
    call::{Call, CallId, Delivery},
    error::CallError,
    limits::MAX_DEPTH,
};

const TRACE: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
const LATER_SPAN: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-1111111111111111-01";

fn call(depth: u32, deadline: Option<Instant>, headers: &[(&str, &str)]) -> Box<Call> {
    let with = |request: http::request::Builder, (name, value): &(&str, &str)| {
        request.header(*name, *value)
    };
    let request = headers.iter().fold(Request::builder(), with);
    let request = request.body(Full::new(Bytes::new())).unwrap();
    let call = Call::new(
        CallId::new(),
        "a/b".into(),
        request,
        deadline,
        Delivery::Whole,
    );
    let mut call = call.unwrap();
    call.lineage.depth = depth;
    call
}

fn serve(parents: &Arc<Parents>, call: &Call) -> ParentGuard {
    parents.add(call, Default::default(), false)
}

fn child(parents: &Arc<Parents>, headers: &[(&str, &str)]) -> Result<Box<Call>, CallError> {
    let mut child = call(0, None, headers);
    parents
        .possible_parents(child.request.headers())?
        .adopt(&mut child, &Arc::default());
    Ok(child)
}

#[test]
fn a_child_of_several_gets_lenient_terms_and_outlives_all_but_the_last() {
    let (parents, soon) = (Arc::default(), Instant::now());
    let first = serve(&parents, &call(5, Some(soon), &[("traceparent", TRACE)]));
    let second = serve(&parents, &call(2, Some(soon), &[]));
    let child = child(&parents, &[]).unwrap();
    assert_eq!((child.lineage.depth, child.deadline), (3, None));
    assert!(child.request.headers().is_empty());

    let possible = parents.possible_parents(&HeaderMap::new()).unwrap();
    let _later = serve(&parents, &call(0, None, &[]));
    drop(second);
    assert!(possible.ended().now_or_never().is_none());
    drop(first);
    assert!(possible.ended().now_or_never().is_some());
}

#[test]
fn an_id_or_a_trace_names_the_parent() {
    let parents = Arc::default();
    let deep = call(7, None, &[("traceparent", TRACE), ("tracestate", "a=b")]);
    let _running = [serve(&parents, &call(0, None, &[])), serve(&parents, &deep)];
    let by_id = child(&parents, &[("corelane-call-id", &deep.id.to_string())]).unwrap();
    assert_eq!((by_id.lineage.root, by_id.lineage.depth), (deep.id, 8));
    assert_eq!(by_id.request.headers()["tracestate"], "a=b");
    let by_trace = child(&parents, &[("traceparent", LATER_SPAN)]).unwrap();
    assert_eq!(by_trace.lineage.depth, 8);
    assert_eq!(by_trace.request.headers().len(), 1);
}

#[test]
fn only_a_running_call_within_the_limit_has_children() {
    let (parents, ended) = (Arc::default(), call(0, None, &[]));
    drop(serve(&parents, &ended));
    assert!(matches!(child(&parents, &[]), Err(CallError::NoParent)));
    let _deepest = serve(&parents, &call(MAX_DEPTH, None, &[]));
    assert!(matches!(child(&parents, &[]), Err(CallError::TooDeep)));
    let reset = child(&parents, &[("corelane-call-id", &ended.id.to_string())]);
    assert!(matches!(reset, Err(CallError::NoParent)));
}

#[test]
fn work_after_a_reply_has_children_until_its_time_is_over() {
    let parents = Arc::<Parents>::default();
    let running = parents.add(&call(3, None, &[]), Default::default(), true);
    let possible = parents.possible_parents(&HeaderMap::new()).unwrap();
    drop(running);
    let late = child(&parents, &[]).unwrap();
    assert_eq!((late.lineage.depth, late.lineage.parent), (4, None));
    assert!(possible.ended().now_or_never().is_none());
    parents.close_window();
    assert!(possible.ended().now_or_never().is_some());
    assert!(matches!(child(&parents, &[]), Err(CallError::NoParent)));
}
