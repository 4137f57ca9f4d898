use corelane_model::Reason;

use super::*;

fn text(write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> String {
    let mut bytes = Vec::new();
    write(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

fn two_strategies() -> [Run; 2] {
    [
        Run::example("FIFO", &[("long", 0, 0, 2000), ("短い", 0, 2000, 2100)]),
        Run::example("FC", &[("long", 0, 100, 2100), ("短い", 0, 0, 100)]),
    ]
}

#[test]
fn the_table_puts_strategies_side_by_side() {
    let table = text(|out| Report::new(&two_strategies()).write_table(out));
    let means = "
            Response time (s), mean    Stretch, mean
Function                FIFO     FC       FIFO    FC
long                    2.00   2.10       20.0  21.0
短い                    2.10  0.100       21.0  1.00
";
    assert!(table.starts_with("FIFO, FC: an example\n"));
    assert!(table.contains(means), "{table}");
}

#[test]
fn failures_are_spelled_out() {
    let mut runs = two_strategies();
    runs[1].refuse(1, Reason::QueueFull);
    let report = Report::new(&runs);
    let note = "FC: the times leave out 1 failed call (1 QueueFull).";
    assert!(text(|out| report.write_table(out)).contains(note));
    assert!(text(|out| report.write_html(out)).contains(note));
    let json: serde_json::Value = text(|out| report.write_json(out)).parse().unwrap();
    assert_eq!(json["runs"][1]["failures"]["QueueFull"], 1);
    assert!(json["runs"][1]["functions"]["短い"]["stretch"].is_null());
}

#[test]
fn calls_have_further_columns_only_when_those_tell_something() {
    let mut runs = two_strategies();
    let expected = "arrival,function,start,finish\n\
                    0.000000,long,0.000000,2.000000\n0.000000,短い,2.000000,2.100000\n";
    assert_eq!(
        text(|out| Report::new(&runs[..1]).write_calls(out)),
        expected
    );

    runs[1].refuse(1, Reason::QueueFull);
    runs[1].sequences.insert(0, Vec::new());
    let calls = text(|out| Report::new(&runs).write_calls(out));
    let lines: Vec<_> = calls.lines().collect();
    assert_eq!(
        lines[0],
        "arrival,function,start,finish,run,repetition,failure"
    );
    assert_eq!(lines[1], "0.000000,long,0.000000,2.000000,FIFO,1,");
    assert_eq!(lines[4], "0.000000,短い,,0.100000,FC,2,QueueFull");
}

#[test]
fn names_stay_text() {
    let name = "=1+1<script>\"&\x1b[2J\u{202e}";
    let mut run = Run::example(name, &[(name, 0, 0, 10), (name, 0, 0, 10), ("a", 0, 0, 10)]);
    run.description = name.to_owned();
    run.refuse(1, name.into());
    run.sequences[0][0].node = Some(run.nodes.intern(name));
    run.nodes.intern("another");
    let runs = [run.clone(), run];
    let report = Report::new(&runs);

    let page = text(|out| report.write_html(out));
    assert!(page.contains("=1+1&lt;script&gt;&quot;&amp;"));
    assert!(!page.contains("<script"));
    for shown in [page, text(|out| report.write_table(out))] {
        assert!(!shown.contains(['\x1b', '\u{202e}']));
    }
    let calls = text(|out| report.write_calls(out));
    let row = csv::Reader::from_reader(calls.as_bytes())
        .into_records()
        .nth(1);
    let row = row.unwrap().unwrap();
    assert_eq!([&row[1], &row[4], &row[5]], [&format!("'{name}"); 3]);
}

#[test]
fn the_timeline_has_a_bar_for_each_call_and_stacks_those_that_share() {
    let mut run = Run::example(
        "x",
        &[("a", 0, 0, 500), ("a", 0, 100, 200), ("a", 0, 500, 900)],
    );
    let rows_of_bars = |run: &Run| {
        let svg = timeline::timeline(&Comparison::new(std::slice::from_ref(run)), run);
        let bars = svg.split("<rect").filter(|rect| rect.contains("waited"));
        let tops = bars.map(|bar| bar.split('"').nth(3).unwrap().to_owned());
        let tops: Vec<_> = tops.collect();
        tops.chunk_by(|a, b| a == b)
            .map(<[_]>::len)
            .collect::<Vec<_>>()
    };
    assert_eq!(rows_of_bars(&run), [2, 1]);
    run.sequences[0][0].core = Some(1);
    assert_eq!(rows_of_bars(&run), [2, 1]);
    run.sequences[0]
        .iter_mut()
        .for_each(|call| call.core = None);
    assert_eq!(rows_of_bars(&run), [2, 1]);
    run.sequences[0][1].finish = 600_000;
    run.sequences[0][0].finish = 600_000;
    assert_eq!(rows_of_bars(&run), [1, 1, 1]);
}

#[test]
fn the_page_of_a_huge_run_stays_small() {
    let names: Vec<_> = (0..2000).map(|index| format!("function-{index}")).collect();
    let calls = (0..50_000).map(|at| (names[at as usize % 2000].as_str(), at, at, at + 300));
    let mut run = Run::example("FC", &calls.collect::<Vec<_>>());
    for (core, outcome) in (0..300).cycle().zip(&mut run.sequences[0]) {
        outcome.core = Some(core);
    }
    let page = text(|out| Report::new(&[run]).write_html(out));
    assert!(page.len() < 600_000, "{}", page.len());
    for note in [
        "Sampled every",
        "calls did not fit",
        "1970 less-called functions",
    ] {
        assert!(page.contains(note), "{note}");
    }
}
