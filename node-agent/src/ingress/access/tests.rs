use http::Request;

use super::browsers;

fn is_refused(target: &str, host: &str) -> bool {
    let request = Request::get(target).header("host", host).body(()).unwrap();
    browsers::refuse(&request.into_parts().0, false).is_err()
}

#[test]
fn only_loopbacks_own_names_pass() {
    for host in ["localhost", "LOCALHOST:7070", "127.0.0.2:1", "[::1]:7070"] {
        assert!(!is_refused("/", host), "{host}");
    }
    for host in ["", "0.0.0.0:7070", "localhost.example", "127.0.0.1.example"] {
        assert!(is_refused("/", host), "{host}");
    }
    assert!(is_refused("http://shop.example/", "localhost"));
}
