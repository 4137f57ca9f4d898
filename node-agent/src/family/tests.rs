use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use futures::FutureExt;
use http::{HeaderMap, Request};
use http_body_util::Full;
use tokio::time::Instant;

use super::{Family, Membership};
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

fn serve(family: &Arc<Family>, call: &Call) -> Membership {
    family.join(call, Default::default(), false)
}

fn child(family: &Arc<Family>, headers: &[(&str, &str)]) -> Result<Box<Call>, CallError> {
    let mut child = call(0, None, headers);
    family
        .parents_of(child.request.headers())?
        .bequeath(&mut child, &Arc::default());
    Ok(child)
}

#[test]
fn a_child_of_several_gets_lenient_terms_and_outlives_all_but_the_last() {
    let (family, soon) = (Arc::default(), Instant::now());
    let first = serve(&family, &call(5, Some(soon), &[("traceparent", TRACE)]));
    let second = serve(&family, &call(2, Some(soon), &[]));
    let child = child(&family, &[]).unwrap();
    assert_eq!((child.lineage.depth, child.deadline), (3, None));
    assert!(child.request.headers().is_empty());

    let parents = family.parents_of(&HeaderMap::new()).unwrap();
    let _later = serve(&family, &call(0, None, &[]));
    drop(second);
    assert!(parents.ended().now_or_never().is_none());
    drop(first);
    assert!(parents.ended().now_or_never().is_some());
}

#[test]
fn an_id_or_a_trace_names_the_parent() {
    let family = Arc::default();
    let deep = call(7, None, &[("traceparent", TRACE), ("tracestate", "a=b")]);
    let _running = [serve(&family, &call(0, None, &[])), serve(&family, &deep)];
    let by_id = child(&family, &[("corelane-call-id", &deep.id.to_string())]).unwrap();
    assert_eq!((by_id.lineage.root, by_id.lineage.depth), (deep.id, 8));
    assert_eq!(by_id.request.headers()["tracestate"], "a=b");
    let by_trace = child(&family, &[("traceparent", LATER_SPAN)]).unwrap();
    assert_eq!(by_trace.lineage.depth, 8);
    assert_eq!(by_trace.request.headers().len(), 1);
}

#[test]
fn only_a_running_call_within_the_limit_has_children() {
    let (family, ended) = (Arc::default(), call(0, None, &[]));
    drop(serve(&family, &ended));
    assert!(matches!(child(&family, &[]), Err(CallError::NoParent)));
    let _deepest = serve(&family, &call(MAX_DEPTH, None, &[]));
    assert!(matches!(child(&family, &[]), Err(CallError::TooDeep)));
    let reset = child(&family, &[("corelane-call-id", &ended.id.to_string())]);
    assert!(matches!(reset, Err(CallError::NoParent)));
}

#[test]
fn work_after_a_reply_has_children_until_its_time_is_over() {
    let family = Arc::<Family>::default();
    let running = family.join(&call(3, None, &[]), Default::default(), true);
    let parents = family.parents_of(&HeaderMap::new()).unwrap();
    drop(running);
    let late = child(&family, &[]).unwrap();
    assert_eq!((late.lineage.depth, late.lineage.parent), (4, None));
    assert!(parents.ended().now_or_never().is_none());
    family.end_background();
    assert!(parents.ended().now_or_never().is_some());
    assert!(matches!(child(&family, &[]), Err(CallError::NoParent)));
}
