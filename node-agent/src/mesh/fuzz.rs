use bytes::Bytes;
use corelane_fuzz::{bytes, text};
use corelane_proto::{Header, mesh as pb};
use corelane_scheduler::spill::MOST_OFFERS;
use prost::Message;
use tokio::time::Instant;

use super::{standalone::parse_peer, wire};

fn headers() -> Vec<Header> {
    let (name, value) = ("a".to_owned(), "b".into());
    vec![Header { name, value }]
}

#[test]
fn peer_call() {
    let example = pb::Call {
        id: "0".repeat(32),
        function: "a/b".to_owned(),
        method: "POST".to_owned(),
        path: "/c?d".to_owned(),
        headers: headers(),
        timeout: Some(u64::MAX),
        ..Default::default()
    };
    let decode = |call| wire::decode_call(call, Bytes::new(), Instant::now()).ok();
    assert!(decode(example.clone()).is_some());
    bytes(&[example.encode_to_vec()], |input| {
        if let Some(call) = pb::Call::decode(input).ok().and_then(decode) {
            let again = decode(wire::encode_call(&call, Default::default())).unwrap();
            assert_eq!(again.request.headers(), call.request.headers());
            assert_eq!(again.request.uri(), call.request.uri());
        }
    });
}

#[test]
fn peer_reply() {
    let head = pb::Head {
        status: 200,
        headers: headers(),
        core: Some(1),
        timings: Some(Default::default()),
    };
    let failure = pb::Failure {
        reason: "Crashed".to_owned(),
        grpc_code: 13,
        http_status: 502,
        ..Default::default()
    };
    bytes(&[head.encode_to_vec(), failure.encode_to_vec()], |input| {
        let head = pb::Head::decode(input).ok();
        if let Some(reply) = head.and_then(|head| wire::decode_head(head, None)) {
            assert!(reply.timings.total() >= reply.timings.run);
        }
        if let Ok(failure) = pb::Failure::decode(input) {
            let error = wire::decode_failure(failure, None);
            assert!(error.codes().0 != tonic::Code::Ok && error.codes().1.as_u16() >= 400);
            assert!(!error.headers().is_empty());
        }
    });
}

#[test]
fn peer_offers() {
    let example = pb::Offers {
        load: vec![1, 2, u64::MAX],
        offers: vec![Default::default()],
        ..Default::default()
    };
    bytes(&[example.encode_to_vec()], |input| {
        if let Ok(offers) = pb::Offers::decode(input) {
            let message = wire::decode_offers(&offers, |_| true);
            assert!(wire::encode_offers(message, |_| None).offers.len() <= MOST_OFFERS);
        }
    });
}

#[test]
fn peer_address() {
    text(&["a.example:7070", "[::1]:1"], |input| {
        assert!(parse_peer(input).is_err() || !input.contains(['@', '/']));
    });
}
