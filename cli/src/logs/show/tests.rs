use super::*;

fn batch(node: &str, times: &[u64]) -> LogBatch {
    let line = |&unix_nanos| LogLine {
        unix_nanos,
        ..LogLine::default()
    };
    LogBatch {
        node: node.to_owned(),
        lines: times.iter().map(line).collect(),
        ..LogBatch::default()
    }
}

fn take(pending: &mut Pending, time: u64) -> Vec<String> {
    let lines = pending.take_through(time);
    (lines.map(|(node, line)| format!("{node}{}", line.unix_nanos))).collect()
}

#[test]
fn a_tail_is_the_last_lines_of_all_nodes_together() {
    let mut pending = Pending::new(false);
    pending.add(batch("a", &[1, 4, 5]));
    pending.add(batch("b", &[2, 3, 6]));
    pending.keep_last(4);
    assert_eq!(take(&mut pending, u64::MAX), ["b3", "a4", "a5", "b6"]);
}

#[test]
fn a_slower_nodes_lines_pass_those_that_are_still_held() {
    let mut pending = Pending::new(false);
    pending.add(batch("a", &[1, 4]));
    assert_eq!(take(&mut pending, 2), ["a1"]);
    pending.add(batch("b", &[3, 5]));
    assert_eq!(take(&mut pending, 4), ["b3", "a4"]);
}
