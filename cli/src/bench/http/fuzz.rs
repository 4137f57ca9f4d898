#[test]
fn server_timing() {
    corelane_fuzz::text(&["queue;dur=0.012, run;dur=1e3"], |input| {
        if let Ok(value) = input.parse() {
            let mut headers = http::HeaderMap::new();
            headers.insert("server-timing", value);
            assert!(super::timing(&headers, "run").is_none() || input.contains("run;dur="));
        }
    });
}
