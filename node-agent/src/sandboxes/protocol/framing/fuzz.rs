use http::{HeaderMap, HeaderName, StatusCode, header};

fn lines(name: HeaderName, input: &str) -> HeaderMap {
    let values = input.lines().filter_map(|line| line.try_into().ok());
    values.map(|value| (name.clone(), value)).collect()
}

#[test]
fn transfer_codings() {
    corelane_fuzz::text(&["gzip, chunked", "identity\nChunked, gzip"], |input| {
        let headers = lines(header::TRANSFER_ENCODING, input);
        if super::is_chunked(&headers).is_ok() {
            let is_plain = |line: &[u8]| !line.contains(&b'z');
            assert!(headers.values().all(|line| is_plain(line.as_bytes())));
        }
    });
}

#[test]
fn content_lengths() {
    corelane_fuzz::text(&["12, 12\n12", "x\n1"], |input| {
        let mut headers = lines(header::CONTENT_LENGTH, input);
        super::tidy_length(StatusCode::OK, &mut headers);
        assert!(headers.len() <= 1);
        let mut bytes = headers.values().flat_map(|line| line.as_bytes());
        assert!(bytes.all(u8::is_ascii_digit));
    });
}
