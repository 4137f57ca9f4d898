use std::time::Duration;

use bytes::Bytes;
use corelane_proto::{Header, InvokeRequest};
use proptest::{collection::vec, prelude::*};

use super::{
    aws::function_name,
    grpc::{self, compression::Encoding, frame, leading_function, parse_timeout},
    http::split_target,
};
use crate::{
    common::{call::FunctionRequest, error::CallError},
    ingress::client::Client,
};

fn parse_call(body: Bytes) -> Result<FunctionRequest, CallError> {
    let (_, request) = grpc::parse_call(body, &Client::new([10, 0, 0, 7].into()))?;
    Ok(request)
}

fn request(headers: &[(&str, &str)]) -> InvokeRequest {
    let header = |&(name, value): &(&str, &str)| Header {
        name: name.to_owned(),
        value: value.to_owned(),
    };
    InvokeRequest {
        function: "media/thumbnail".to_owned(),
        headers: headers.iter().map(header).collect(),
        ..InvokeRequest::default()
    }
}

fn refusal(request: &InvokeRequest) -> String {
    match parse_call(frame(request)) {
        Err(CallError::Malformed(cause)) => cause,
        _ => panic!("{request:?} was not refused as malformed"),
    }
}

#[test]
fn the_default_request_is_an_empty_post_to_the_root() {
    let call = parse_call(frame(&request(&[]))).unwrap();
    assert_eq!(call.method(), "POST");
    assert_eq!(call.uri(), "/");
    assert_eq!(call.headers()["content-length"], "0");
}

#[test]
fn only_end_to_end_headers_reach_the_function() {
    let headers = [
        ("Connection", "close, X-Hop"),
        ("X-Hop", "1"),
        ("Corelane-Timeout", "1s"),
        ("Transfer-Encoding", "chunked"),
        ("Content-Length", "99"),
        ("X-Forwarded-For", "10.0.0.1"),
        ("Accept", "a"),
        ("Accept", "b"),
    ];
    let call = parse_call(frame(&request(&headers))).unwrap();
    let headers = call.headers().iter();
    let mut seen: Vec<_> = headers
        .map(|(name, value)| format!("{name}: {}", value.to_str().unwrap()))
        .collect();
    seen.sort();
    let expected = [
        "accept: a",
        "accept: b",
        "content-length: 0",
        "forwarded: for=10.0.0.7;proto=http",
        "host: localhost",
        "x-forwarded-for: 10.0.0.1, 10.0.0.7",
        "x-forwarded-host: localhost",
        "x-forwarded-proto: http",
    ];
    assert_eq!(seen, expected);
}

#[test]
fn text_cannot_break_out_of_a_header_or_the_request_line() {
    assert!(refusal(&request(&[("X", "a\r\nY: b")])).contains("the header \"X\""));
    for path in ["/a b", "/a\r\nY: b", "a", "*", "http://elsewhere/"] {
        let path = path.to_owned();
        assert!(
            refusal(&InvokeRequest {
                path,
                ..request(&[])
            })
            .contains("path")
        );
    }
}

#[test]
fn only_the_payload_may_make_a_message_large() {
    let payload = Bytes::from(vec![0; 1 << 20]);
    let with_headers = |count| InvokeRequest {
        payload: payload.clone(),
        ..request(&vec![("x", ""); count])
    };
    assert!(parse_call(frame(&with_headers(1000))).is_ok());
    let long_header = request(&[("x", &"y".repeat(256 << 10))]);
    for request in [with_headers(100_000), long_header] {
        assert!(refusal(&request).contains("256Ki besides its payload"));
    }
}

proptest! {
    #![proptest_config(corelane_fuzz::seeded!())]

    #[test]
    fn a_target_splits_into_its_parts(
        function in "[a-z]{1,5}/[a-z.]{1,5}",
        path in "(/[a-z%/]{0,8})?",
        query in "(\\?[a-z/?=]{0,8})?",
    ) {
        let target = format!("/fn/{function}{path}{query}");
        let path = if path.is_empty() { "/" } else { &path };
        prop_assert_eq!(split_target(&target), (&*function, format!("{path}{query}").into()));
    }

    #[test]
    fn every_form_of_a_lambda_name_means_the_same(name in "[a-z][a-z0-9-]{0,8}", junk in "\\PC{0,30}") {
        let parsed = |given: &str, query| {
            function_name(&format!("/2015-03-31/functions/{given}/invocations"), query).ok()
        };
        let arn = format!("arn%3Aaws%3Alambda%3Aus-east-1%3Adefault%3Afunction%3A{name}");
        for given in [&name, &format!("default%2F{name}"), &format!("{name}:$LATEST"), &arn] {
            prop_assert_eq!(parsed(given, None), Some(format!("default/{name}")));
            prop_assert_eq!(parsed(given, Some("Qualifier=7")), None);
        }
        prop_assert!(parsed(&junk, None).is_none_or(|function| function.contains('/')));
    }

    #[test]
    fn any_header_bytes_survive_grpc(bytes in vec(prop_oneof![0x20..0x7f_u8, 0x80..=0xff_u8], 0..20)) {
        let value: String = bytes.iter().copied().map(char::from).collect();
        let call = parse_call(frame(&request(&[("x", &value)]))).unwrap();
        prop_assert_eq!(call.headers()["x"].as_bytes(), bytes);
    }

    #[test]
    fn a_cut_or_padded_message_is_refused(length in 0..60_usize) {
        let mut body = frame(&request(&[("x", "y")])).to_vec();
        prop_assume!(length != body.len());
        body.resize(length, 0);
        prop_assert!(matches!(parse_call(Bytes::from(body)), Err(CallError::Malformed(_))));
    }

    #[test]
    fn the_function_is_known_from_the_start_of_its_message(function in "[a-z/]{1,400}", junk: Vec<u8>) {
        let message = frame(&InvokeRequest { function: function.clone(), ..request(&[("x", "y")]) });
        let found = (0..=message.len()).find_map(|length| leading_function(&message[..length], Encoding::Identity));
        prop_assert_eq!(found, Some(Some(function).filter(|it| it.len() <= 317)));
        let endless = [&[0, 0, 0, 0, 0, 0x0a], &junk[..], &[0xff; 330]].concat();
        prop_assert!(leading_function(&endless, Encoding::Identity).is_some());
    }

    #[test]
    fn timeouts_keep_their_value(count in 0..100_000_000_u64, junk in "\\PC{0,12}") {
        let parsed = |unit| parse_timeout(format!("{count}{unit}").as_bytes()).unwrap();
        prop_assert_eq!(parsed('m'), Duration::from_millis(count));
        prop_assert_eq!(parsed('H'), parsed('S') * 3600);
        let unitless = format!("{junk}7");
        prop_assert!(parse_timeout(unitless.as_bytes()).is_err());
    }
}
