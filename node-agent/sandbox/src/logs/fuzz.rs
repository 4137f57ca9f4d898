use super::{LineSplitter, MAX_LINE_BYTES};

/// The first byte says how the rest arrives, and the second how near to the limit it begins.
#[test]
fn log_lines() {
    corelane_fuzz::bytes(&["\x03\x02añ€\r\nb\n\nc"], |input| {
        let [step, room, rest @ ..] = input else {
            return;
        };
        let output = [&vec![b'x'; MAX_LINE_BYTES - usize::from(*room)], rest].concat();
        let (head, tail) = output.split_at(output.len() - rest.len());
        let (mut splitter, mut lines) = (LineSplitter::default(), Vec::new());
        for chunk in tail
            .chunks(usize::from(*step) + 1)
            .rev()
            .chain([head])
            .rev()
        {
            splitter.push(chunk, |line| lines.push(line.to_vec()));
        }
        splitter.finish(|line| lines.push(line.to_vec()));
        assert!(lines.iter().all(|line| line.len() <= MAX_LINE_BYTES));
        if str::from_utf8(rest).is_ok() {
            assert!(lines.iter().all(|line| str::from_utf8(line).is_ok()));
        }
        let visible = |all: &[u8]| -> Vec<u8> {
            let all = all[head.len()..].iter().copied();
            all.filter(|byte| !b"\r\n".contains(byte)).collect()
        };
        assert_eq!(visible(&lines.concat()), visible(&output));
    });
}
