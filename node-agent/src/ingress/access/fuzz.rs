use corelane_fuzz::{bytes, text};
use http::{HeaderValue, Request, header::HOST};

use super::{bearer::bearer, browsers};

#[test]
fn authorization_header() {
    bytes(&["bearer  a.b.c "], |input| {
        let value = HeaderValue::from_bytes(input).ok();
        if let Some(token) = value.as_ref().and_then(bearer) {
            assert!(token.len() + "Bearer ".len() <= input.len());
        }
    });
}

#[test]
fn loopback_host() {
    text(&["localhost:7070", "[::1]:1", "127.0.0.1"], |input| {
        let Ok(request) = Request::builder().header(HOST, input).body(()) else {
            return;
        };
        if browsers::refuse(&request.into_parts().0, false).is_ok() {
            let host = input.to_lowercase();
            assert!(
                ["localhost", "127.", "["]
                    .iter()
                    .any(|it| host.contains(it))
            );
        }
    });
}
