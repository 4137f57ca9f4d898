use std::time::Duration;

use bytes::Bytes;
use corelane_proto::{
    control::{Membership, Peer},
    mesh::{self as pb, CallPart},
};
use futures::{FutureExt, StreamExt};
use http::{HeaderValue, StatusCode};
use http_body_util::Full;
use proptest::{collection::vec, prelude::*};
use prost::Message;
use tokio::time::Instant;
use tonic::Code;

use super::{Directory, Remote, decode_offers, outgoing::Outgoing, wire};
use crate::common::{
    call::{Call, CallId, Delivery, FunctionRequest},
    error::CallError,
};

/// Field 1000 as a number, and field 1001 as a message.
const UNKNOWN_FIELDS: &[u8] = &[0xc0, 0x3e, 7, 0xca, 0x3e, 2, 8, 1];

fn call(payload: Vec<u8>) -> Box<Call> {
    let request = FunctionRequest::new(Full::new(payload.into()));
    Call::new(CallId::new(), "a/b".into(), request, None, Delivery::Whole).unwrap()
}

/// As a newer release might send it.
fn from_newer<M: Message + Default>(message: &M) -> M {
    M::decode(&[&message.encode_to_vec(), UNKNOWN_FIELDS].concat()[..]).unwrap()
}

#[test]
fn a_call_can_be_recalled_until_its_last_part_has_left() {
    for (bytes, parts) in [(0, 1), (64 << 10, 1), (200 << 10, 4)] {
        for sent in 0..=parts {
            let outgoing = Outgoing::new(&call(vec![7; bytes]), Duration::ZERO);
            let mut stream = outgoing.parts();
            let mut next = || stream.next().now_or_never().flatten();
            let taken: Vec<CallPart> = (0..sent).filter_map(|_| next()).collect();
            let length: usize = taken.iter().map(|part| part.data.len()).sum();
            let is_whole = !taken.is_empty() && length == bytes;
            assert_eq!((outgoing.recall(), is_whole), (sent < parts, sent == parts));
            assert!(next().is_none());
        }
    }
}

#[test]
fn a_reason_of_a_newer_release_is_passed_on() {
    let failure = pb::Failure {
        reason: "OutOfGpus".into(),
        message: "none is free".into(),
        grpc_code: 99,
        http_status: 507,
        not_started: true,
    };
    let error = wire::decode_failure(from_newer(&failure), Some(HeaderValue::from_static("b")));
    assert_eq!(error.to_string(), "none is free");
    assert_eq!(
        error.codes(),
        (Code::Unknown, StatusCode::INSUFFICIENT_STORAGE)
    );
    let headers = error.headers();
    let named = ["corelane-error", "corelane-not-started", "corelane-node"];
    assert_eq!(
        named.map(|name| headers[name].clone()),
        ["OutOfGpus", "true", "b"]
    );
    assert!(wire::decode_failure(pb::Failure::default(), None).may_have_started());
}

#[test]
fn a_peers_refusal_says_whether_to_try_here_or_on_another() {
    let newer = pb::Failure {
        reason: "OutOfGpus".into(),
        http_status: 503,
        not_started: true,
        ..pb::Failure::default()
    };
    let relayed = |error| {
        let mut part = pb::ReplyPart::default();
        wire::encode_end(Err(error), &mut part);
        wire::decode_failure(part.failure.unwrap(), None)
    };
    for (error, may_go_back, is_about_the_node) in [
        (relayed(CallError::Draining), true, true),
        (relayed(CallError::NoUploadRoom), true, true),
        (relayed(CallError::QueueTimeout), false, false),
        (relayed(CallError::Interrupted), false, false),
        (wire::decode_failure(newer, None), true, false),
    ] {
        let verdict = (error.may_go_back(), error.is_about_the_node());
        assert_eq!(verdict, (may_go_back, is_about_the_node), "{error}");
    }
}

#[test]
fn an_error_keeps_its_words_and_codes() {
    for error in [CallError::OutOfMemory(1 << 20), CallError::QueueTimeout] {
        let mut part = pb::ReplyPart::default();
        wire::encode_end(Err(error.clone()), &mut part);
        let relayed = wire::decode_failure(from_newer(&part).failure.unwrap(), None);
        let seen = |it: &CallError| (it.to_string(), it.codes(), it.headers(), it.retry_delay());
        assert_eq!(seen(&relayed), seen(&error));
    }
}

#[test]
fn a_function_goes_only_to_its_pools_and_to_closed_nodes_last() {
    let peer = |node: &str, pool: &str, closed| {
        let (address, pool) = (format!("{node}:7070"), pool.to_owned());
        (
            node.to_owned(),
            Peer {
                address,
                pool,
                closed,
            },
        )
    };
    let mut membership = Membership {
        pool: "cpu".into(),
        peers: [
            peer("a", "cpu", false),
            peer("b", "gpu", false),
            peer("c", "gpu", true),
        ]
        .into(),
        ..Membership::default()
    };
    let mut directory = Directory::default();
    directory.apply(from_newer(&membership));
    directory.set_elsewhere("ml/train", vec!["gpu".into()]);
    let names = |peers: &[Remote]| {
        peers
            .iter()
            .map(|it| &it.address()[..1])
            .collect::<String>()
    };
    assert_eq!(names(&directory.neighbours()), "a");
    assert_eq!(names(&directory.servers("ml/train", false).unwrap()), "b");
    assert_eq!(
        directory
            .last_resorts("ml/train", false)
            .map(|it| names(&it)),
        ["b", "c"]
    );
    assert!(directory.servers("other/train", false).is_none());

    let before = directory.member("b");
    membership.peers.remove("a");
    membership.reset = true;
    directory.apply(membership);
    assert_eq!(names(&directory.neighbours()), "b");
    assert!(directory.member("b") == before, "its connection is kept");
}

proptest! {
    #![proptest_config(corelane_fuzz::seeded!())]

    #[test]
    fn a_moved_call_is_the_same_call(
        method in "[A-Z]{1,7}",
        path in "/[a-z%/]{0,8}(\\?[a-z=&]{1,8})?",
        values in vec(vec(prop_oneof![0x20..0x7f_u8, 0x80..=0xff_u8], 0..20), 0..4),
    ) {
        let mut sent = call(vec![1, 2]);
        *sent.request.method_mut() = method.parse().unwrap();
        *sent.request.uri_mut() = path.parse::<http::uri::PathAndQuery>().unwrap().into();
        for value in values {
            sent.request.headers_mut().append("x", value.try_into().unwrap());
        }
        let message = from_newer(&wire::encode_call(&sent, Duration::ZERO));
        let got = wire::decode_call(message, sent.payload(), Instant::now()).unwrap();
        let seen = |it: &Call| format!("{} {} {:?} {:?}", it.id, it.function, it.delivery, it.request);
        prop_assert_eq!(seen(&got), seen(&sent));
    }

    #[test]
    fn any_failure_stays_a_failure(reason in "\\PC{0,9}|\n", grpc_code in -1..20, http_status in 0..700_u32) {
        let failure = pb::Failure { reason, grpc_code, http_status, ..pb::Failure::default() };
        let error = wire::decode_failure(failure, None);
        prop_assert!(error.codes().0 != Code::Ok && error.codes().1.as_u16() >= 400);
        prop_assert!(error.headers().contains_key("corelane-error"));
    }

    #[test]
    fn junk_is_no_call_and_no_offer(junk in vec(0..40_u8, 0..12)) {
        if let Ok(call) = pb::Call::decode(&junk[..]) {
            prop_assert!(wire::decode_call(call, Bytes::new(), Instant::now()).is_err());
        }
        if let Ok(offers) = pb::Offers::decode(&junk[..]) {
            let message = decode_offers(&offers, |_| false);
            prop_assert!(message.offers.iter().all(|offer| offer.function.is_empty()));
        }
    }
}
