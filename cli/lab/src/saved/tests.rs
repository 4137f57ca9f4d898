use corelane_model::Reason;
use proptest::prelude::*;

use super::*;
use crate::Report;
use crate::stats::Summary;

/// As the first release wrote it.
const SAVED: &str = r#"{"corelane_runs":1,"runs":[{"label":"FC","description":"an example","live":null,
"functions":[{"name":"a","idle_micros":100000}],"nodes":[],"reasons":[],"sequences":[[{"function":0,
"arrival_micros":1000,"start_micros":2000,"finish_micros":3000,"node":null,"core":0,"cold":false,
"failure":null}]]}]}"#;

fn load(text: impl Into<Vec<u8>>) -> Result<Vec<Run>, InputError> {
    parse(&Source::new("run.json", text)?)
}

#[test]
fn saved_runs_read_back_the_same() {
    let mut runs = vec![Run::example("FC", &[("a", 1, 2, 3)])];
    assert_eq!(load(SAVED).unwrap(), runs);
    runs[0].refuse(0, Reason::QueueFull);
    let mut bytes = Vec::new();
    write(&runs, &mut bytes).unwrap();
    assert_eq!(load(bytes).unwrap(), runs);
}

/// The first release's simulator had a name of its own for `QueueTimeout`.
#[test]
fn reasons_that_this_release_does_not_know_are_kept() {
    for name in ["WaitedTooLong", "OfALaterRelease"] {
        let text = (SAVED.replace('\n', ""))
            .replace(r#""reasons":[]"#, &format!(r#""reasons":["{name}"]"#))
            .replace(r#""failure":null"#, r#""failure":0"#);
        let runs = pool(load(text.clone()).unwrap());
        assert_eq!(runs[0].reasons.get(0), Reason::Other(name.into()));
        assert_eq!(Summary::of(&runs[0]).failures[name], 1);
        let mut copy = Vec::new();
        write(&runs, &mut copy).unwrap();
        assert_eq!(String::from_utf8(copy).unwrap(), text + "\n");
    }
}

#[test]
fn other_files_are_refused() {
    let faults = [
        (
            r#"{"runs":[{"label":"FC"}]}"#.to_owned(),
            "not a file that --save wrote",
        ),
        (SAVED.replace("runs\":1", "runs\":2"), "a later release"),
        (
            SAVED.replace("\"function\":0", "\"function\":1"),
            "not listed",
        ),
        (SAVED.replace("3000", "1500"), "out of order"),
    ];
    for (text, cause) in faults {
        let error = load(text).unwrap_err();
        assert!(error.cause.contains(cause), "{error}");
    }
}

#[test]
fn pooling_matches_functions_and_reasons_by_name() {
    let mut first = Run::example("FC", &[("a", 0, 0, 1000), ("b", 0, 0, 1)]);
    first.refuse(1, Reason::QueueFull);
    let mut second = Run::example("FC", &[("b", 0, 0, 1), ("a", 0, 0, 3000)]);
    second.refuse(0, Reason::Timeout);
    let other = Run::example("FIFO", &[("a", 0, 0, 9000)]);
    let pooled = pool(vec![first, other.clone(), second]);
    assert_eq!(pooled[1..], [other]);
    let summary = Summary::of(&pooled[0]);
    assert_eq!(summary.functions["a"].stretch.unwrap().mean, 20.0);
    assert_eq!(summary.functions["b"].failed, 2);
    assert_eq!(
        Vec::from_iter(summary.failures.keys()),
        ["QueueFull", "Timeout"]
    );
}

proptest! {
    #![proptest_config(corelane_fuzz::seeded!())]

    #[test]
    fn an_edited_file_is_refused_or_can_be_reported(
        old in prop::sample::select(vec!["100000", ":1000,", "2000", "3000", "null", ":0", "[]"]),
        new in prop::sample::select(vec!["0", ":0,", ":7", "null", "18446744073709551615", "[\"x\"]"]),
    ) {
        if let Ok(runs) = load(SAVED.replace(old, new)) {
            let mut page = Vec::new();
            Report::new(&pool(runs)).write_html(&mut page).unwrap();
            prop_assert!(!String::from_utf8(page).unwrap().contains("NaN"));
        }
    }
}
