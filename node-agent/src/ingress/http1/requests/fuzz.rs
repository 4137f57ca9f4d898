use corelane_fuzz::bytes;
use http::uri::PathAndQuery;
use percent_encoding::percent_decode;

use super::*;

/// What hyper gets of `input` in reads of `step` bytes, if it frames the bodies as in `lengths`.
fn pass(input: &[u8], step: usize, lengths: &[Option<u64>]) -> Vec<u8> {
    let (mut requests, mut lengths, mut output) = (Requests::new(), lengths.iter(), Vec::new());
    for read in input.chunks(step) {
        output.extend(&read[..requests.receive(read)]);
        while requests.holds_any() {
            match requests.position() {
                Position::HeadEnd => requests.begin_body(lengths.next().copied().flatten()),
                Position::End => requests.begin_next(),
                _ => {}
            }
            let mut space = vec![0; step];
            let mut buffer = ReadBuf::new(&mut space);
            requests.release(&mut buffer);
            output.extend(buffer.filled());
        }
    }
    output
}

#[test]
fn http1_bodies_pass_untouched() {
    bytes(&["GET /<a> HTTP/1.1\r\n\r\n0\r\n\r\nGET /<b> "], |body| {
        let length = body.len();
        let stream = |target: &str| {
            let head = format!("\r\nPUT {target} HTTP/1.1\r\nA: <b> \"c\"\n\r\n");
            let size = format!("{:X} ;a=\"<b>\"\r\n", length + 1);
            let (head, end) = (head.as_bytes(), b"!\r\n0\r\nA: <b>\r\n\r\n");
            [head, body, head, size.as_bytes(), body, end, head].concat()
        };
        let (sent, escaped) = (stream("/`\"<?`\"é"), stream("/%60\"%3C?`%22%C3%A9"));
        for step in [1, 2, 7, 4096] {
            assert_eq!(pass(&sent, step, &[Some(length as u64), None]), escaped);
        }
    });
}

#[test]
fn http1_target() {
    bytes(&["a<b>`?q={\"é\":1}"], |target| {
        let line = [b"GET /", target].concat();
        let passed = pass(&line, 5, &[]);
        if target.iter().all(|&it| it > b' ' && it != 0x7f) {
            assert!(percent_decode(&passed).eq(percent_decode(&line)));
            assert!(passed.len() > 60_000 || PathAndQuery::try_from(&passed[4..]).is_ok());
        }
    });
}
