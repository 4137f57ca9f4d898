use std::collections::HashMap;

use corelane_sandbox::Stream;
use proptest::{collection::vec, prelude::*};

use super::*;
use crate::observe::function_log::line::Source;

const LIMIT: usize = 256 << 10;

/// The clock stands still.
fn print(store: &mut Store, function: &Arc<str>, bytes: usize) -> u64 {
    let source = Source {
        function: function.clone(),
        revision: String::new(),
    };
    let line = Line {
        time: 0,
        source: Arc::new(source),
        call: None,
        stream: Stream::Stdout,
        text: "x".repeat(bytes).into(),
    };
    store.add(line).time
}

fn flood(store: &mut Store, function: &str) {
    let function = store.open(function);
    (0..1000).for_each(|_| _ = print(store, &function, 840));
}

fn kept_bytes(store: &Store, namespace: &str, name: &str) -> usize {
    let selection = Selection {
        namespace: namespace.to_owned(),
        name: name.to_owned(),
        call: None,
    };
    store.select(&selection).map(Kept::bytes).sum()
}

#[test]
fn namespaces_keep_equal_shares_and_so_do_their_functions() {
    let mut store = Store::new(LIMIT);
    for function in ["one/a", "many/a", "many/b", "many/c", "many/d"] {
        flood(&mut store, function);
    }
    assert!(kept_bytes(&store, "one", "").abs_diff(LIMIT / 2) < 2000);
    assert!(kept_bytes(&store, "many", "a").abs_diff(LIMIT / 8) < 2000);
}

#[test]
fn the_next_holder_of_a_name_gets_none_of_the_last_ones_lines() {
    let mut store = Store::new(LIMIT);
    let old = store.open("a/b");
    print(&mut store, &old, 1);
    store.forget("a/b");
    assert!(store.namespaces.is_empty());
    let new = store.open("a/b");
    print(&mut store, &old, 1);
    let time = print(&mut store, &new, 1);
    let lines = store.read(&Selection::default(), 0, u64::MAX).lines;
    assert_eq!(lines.iter().map(|it| it.time).collect::<Vec<_>>(), [time]);
}

proptest! {
    #![proptest_config(corelane_fuzz::seeded!())]

    #[test]
    fn a_reader_of_any_speed_gets_each_line_in_order_or_is_told(
        steps in vec((0..4_usize, 0..30_000_usize, prop::bool::weighted(0.05)), 0..200),
    ) {
        let (mut store, all) = (Store::new(LIMIT), Selection::default());
        let functions = ["a/a", "a/b", "b/a", "c/a"].map(|it| store.open(it));
        let (mut printed, mut seen, mut gaps) = (Vec::new(), Vec::new(), HashMap::new());
        let mut after = 0;
        let mut read = |store: &Store| {
            let batch = store.read(&all, after, store.latest);
            seen.extend(batch.lines.iter().map(|it| it.time));
            gaps.extend(batch.gaps.into_iter().map(|it| (it.function, it.through_unix_nanos)));
            after = batch.through;
            after < store.latest
        };
        for (index, bytes, reads) in steps {
            printed.push((index, print(&mut store, &functions[index], bytes)));
            prop_assert!(kept_bytes(&store, "", "") <= LIMIT);
            if reads {
                read(&store);
            }
        }
        while read(&store) {}
        prop_assert!(seen.is_sorted_by(|a, b| a < b));
        for (index, time) in printed {
            prop_assert!(seen.contains(&time) || gaps.get(&*functions[index]) >= Some(&time));
        }
    }

    #[test]
    fn a_tail_is_the_last_lines(order in vec(0..3_usize, 0..30), count in 0..40_usize) {
        let (mut store, all) = (Store::new(LIMIT), Selection::default());
        let functions = ["a/a", "a/b", "b/a"].map(|it| store.open(it));
        let times: Vec<_> = order.iter().map(|&it| print(&mut store, &functions[it], 1)).collect();
        let lines = store.read(&all, store.tail(&all, count), u64::MAX).lines;
        let read: Vec<_> = lines.iter().map(|it| it.time).collect();
        prop_assert_eq!(read, &times[times.len().saturating_sub(count)..]);
    }
}
