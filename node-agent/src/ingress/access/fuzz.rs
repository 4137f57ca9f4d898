use corelane_fuzz::{bytes, text};
use http::{HeaderValue, Request, header::HOST};

use super::{bearer, browsers, socket_owner};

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

#[test]
fn socket_table() {
    let examples = [
        "0: 0100007F:1B9E 0100007F:0001 01 0:0 0:0 0 1000 0 7",
        "0: 0000000000000000FFFF00000100007F:1B9E 00000000:0000 0A 0:0 0:0 0 0 0 7",
    ];
    text(&examples, |row| {
        for other_end in [None, Some(([127, 0, 0, 1], 1).into())] {
            if let Some(user) = socket_owner::owner(row, ([127, 0, 0, 1], 7070).into(), other_end) {
                assert!(row.to_uppercase().contains("1B9E") && row.contains(&user.to_string()));
            }
        }
    });
}
