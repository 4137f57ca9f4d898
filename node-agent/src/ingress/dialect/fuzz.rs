use std::io::Read;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use corelane_fuzz::{bytes, fields, text};
use corelane_proto::{Header, InvokeRequest, header::PREFIX};
use flate2::{Compression, read::GzEncoder};
use futures::executor::block_on;
use http::{HeaderMap, HeaderValue, header::HOST};
use prost::Message;

use super::{
    aws,
    grpc::{self, compression::Encoding},
    http::split_target,
};
use crate::ingress::{client::Client, request::check_host};

fn example() -> InvokeRequest {
    let header = |(name, value): (&str, &str)| Header {
        name: name.to_owned(),
        value: value.to_owned(),
    };
    let headers = [
        ("Connection", "a, te"),
        ("Corelane-Node", "é"),
        ("Forwarded", "b"),
    ];
    InvokeRequest {
        function: "a/b".to_owned(),
        method: "PUT".to_owned(),
        path: "/c?d".to_owned(),
        headers: headers.map(header).into(),
        payload: "e".into(),
    }
}

fn check_call(body: &[u8]) {
    let client = Client::new([192, 0, 2, 1].into());
    if let Ok((_, request)) = grpc::parse_call(Bytes::copy_from_slice(body), &client) {
        let mut names = request.headers().keys().map(|name| name.as_str());
        assert!(names.all(|name| !name.starts_with(PREFIX) && name != "transfer-encoding"));
        assert!(request.uri().path().starts_with('/'));
    }
}

#[test]
fn grpc_frame() {
    bytes(&[grpc::frame(&example())], |input| {
        check_call(input);
        // What is decided on part of an upload holds for all of it.
        let early = grpc::leading_function(&input[..input.len() / 2], Encoding::Identity);
        assert!(early.is_none() || early == grpc::leading_function(input, Encoding::Identity));
    });
}

#[test]
fn grpc_gzip() {
    let mut example_gzip = Vec::new();
    GzEncoder::new(&example().encode_to_vec()[..], Compression::fast())
        .read_to_end(&mut example_gzip)
        .unwrap();
    bytes(&[example_gzip], |input| {
        let message = [&[1][..], &(input.len() as u32).to_be_bytes(), input].concat();
        let early = grpc::leading_function(&message, Encoding::Gzip);
        if let Ok(plain) = block_on(Encoding::Gzip.decompress(message.into(), |_| Ok(()))) {
            check_call(&plain);
            let late = grpc::leading_function(&plain, Encoding::Identity);
            assert!(early.flatten().is_none_or(|it| late == Some(Some(it))));
        }
    });
}

#[test]
fn host_header() {
    text(&["a.example:80", "[::1]", "[::1]:80"], |input| {
        let Ok(host) = input.parse() else { return };
        if check_host(&HeaderMap::from_iter([(HOST, host)])).is_ok() {
            assert!(!input.contains(['/', '\\', '@', '?', '#', ' ', '<', '"']));
        }
    });
}

#[test]
fn lambda_client_context() {
    bytes(&["{\n\"custom\": {\"a\": \"\x7f\"}}"], |input| {
        if let Ok(passed) = aws::client_context(BASE64_STANDARD.encode(input).as_bytes()) {
            let json = BASE64_STANDARD.decode(passed).unwrap();
            let value = |text| serde_json::from_slice::<serde_json::Value>(text).ok();
            assert_eq!(value(&json), value(input));
            assert!(HeaderValue::from_bytes(&json).is_ok());
        }
    });
}

#[test]
fn grpc_message() {
    bytes(&[example().encode_to_vec()], |input| {
        check_call(&[&[0][..], &(input.len() as u32).to_be_bytes(), input].concat());
    });
}

#[test]
fn grpc_timeout() {
    bytes(&["99999999H", "1n"], |input| {
        assert!(grpc::parse_timeout(input).is_err() || (2..=9).contains(&input.len()));
    });
}

#[test]
fn call_path() {
    text(&["/fn/a/b/c?d/e", "/fn/a/b?c"], |input| {
        let (function, path) = split_target(input);
        assert!(path.starts_with('/') && input.ends_with(&path[1..]));
        assert!(!function.contains('?') && function.matches('/').count() <= 1);
    });
}

#[test]
fn lambda_path() {
    let examples = [
        "a%2Fb\0Qualifier=%24LATEST",
        "arn:aws:lambda:r:a:function:b:$LATEST",
    ];
    text(&examples, |input| {
        let [name, query] = fields(input);
        let path = format!("{}{name}/invocations", aws::PREFIX);
        if let Ok(function) = aws::function_name(&path, Some(query)) {
            assert!(function.contains('/') && !function.contains(':'));
        }
    });
}
