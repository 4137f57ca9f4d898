use std::{
    io::{Read, Write},
    os::fd::OwnedFd,
    sync::Arc,
};

use proptest::{collection::vec, prelude::*};

use super::*;

fn split<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<Vec<u8>> {
    let (mut splitter, mut lines) = (LineSplitter::default(), Vec::new());
    for chunk in chunks {
        splitter.push(chunk, |line| lines.push(line.to_vec()));
    }
    splitter.finish(|line| lines.push(line.to_vec()));
    lines
}

fn recorded() -> (Logs, Arc<Mutex<Vec<String>>>) {
    let lines = Arc::new(Mutex::new(Vec::new()));
    let sink = lines.clone();
    let log = move |_, line: &str| sink.lock().push(line.to_owned());
    (Logs::new(Arc::new(log)), lines)
}

#[test]
fn lines_lose_their_endings() {
    let lines = split([&b"one\r"[..], b"\n\ntw", b"o\nrest"]);
    assert_eq!(lines, [&b"one"[..], b"", b"two", b"rest"]);
}

#[test]
fn a_flood_is_dropped_counted_and_recovered_from() {
    let (logs, lines) = recorded();
    let fitting = BURST_BYTES as usize / 1024;
    for _ in 0..fitting + 100 {
        logs.line(Stream::Stdout, &[b'x'; 1024 - LINE_OVERHEAD]);
    }
    assert_eq!(lines.lock().len(), fitting);
    logs.refill(Instant::now() + Duration::from_secs(1));
    logs.line(Stream::Stdout, b"marker");
    let notice = "corelane: dropped 100 lines over the log rate limit";
    assert_eq!(lines.lock()[fitting..], [notice, "marker"]);
}

#[test]
fn the_last_lines_are_few_short_and_text() {
    let (logs, _) = recorded();
    for _ in 0..3 * KEPT_LINES {
        logs.line(Stream::Stdout, "€".repeat(1000).as_bytes());
    }
    logs.line(Stream::Stderr, b"bad \xff byte");
    let last = logs.last_lines();
    assert_eq!(last.len(), KEPT_LINES);
    assert_eq!(last[0], "€".repeat(KEPT_LINE_BYTES / 3));
    assert_eq!(last[KEPT_LINES - 1], "bad \u{fffd} byte");
}

#[test]
fn output_that_arrives_late_goes_to_the_log_of_its_time() {
    let (logs, first) = recorded();
    let (other, second) = recorded();
    let (mut reader, writer) = io::pipe().unwrap();
    let mut function = writer.try_clone().unwrap();
    logs.route(Stream::Stdout).writer = Some(OwnedFd::from(writer).into());
    function.write_all(b"early\nunended").unwrap();
    logs.switch(&other.route(Stream::Stdout).current, false);
    function.write_all(b"late \xff\n").unwrap();
    drop(function);
    logs.detach();
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    logs.receive(Stream::Stdout, &bytes, &mut LineSplitter::default());
    assert_eq!(*first.lock(), ["early", "unended"]);
    assert_eq!(*second.lock(), ["late \u{fffd}"]);
}

proptest! {
    #![proptest_config(corelane_fuzz::seeded!())]

    #[test]
    fn any_chunks_give_the_lines_of_the_whole(text in "[aé\r\n]{0,40}", size in 1..9_usize) {
        let expected: Vec<_> = text.lines().map(str::as_bytes).collect();
        prop_assert_eq!(split(text.as_bytes().chunks(size)), expected);
    }

    #[test]
    fn a_long_line_is_cut_between_characters(
        piece in "[aé€😀]{1,5}",
        count in 1..10_000_usize,
        size in 1000..MAX_LINE_BYTES,
    ) {
        let line = piece.repeat(count);
        let parts = split(line.as_bytes().chunks(size));
        prop_assert!(parts.iter().all(|part| part.len() <= MAX_LINE_BYTES));
        prop_assert!(parts.iter().all(|part| str::from_utf8(part).is_ok()));
        prop_assert_eq!(parts.concat(), line.as_bytes());
    }

    #[test]
    fn binary_output_is_bounded_too(piece in vec(0x80..=0xff_u8, 1..4)) {
        let bytes = piece.repeat(MAX_LINE_BYTES + 1);
        let parts = split(bytes.chunks(MAX_LINE_BYTES));
        prop_assert!(parts.iter().all(|part| part.len() <= MAX_LINE_BYTES));
        prop_assert_eq!(parts.concat(), bytes);
    }
}
