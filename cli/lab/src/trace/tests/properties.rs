use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::burst::Mix;
use crate::recording::{Record, to_workload};

/// Text that is awkward for CSV and for spreadsheets. Cells are trimmed, so it is too.
fn name() -> impl Strategy<Value = String> {
    "[-=+@'\",;\t\r\n aé1|]{1,8}"
        .prop_map(|text| text.trim().to_owned())
        .prop_filter("empty", |text| !text.is_empty())
}

fn record() -> impl Strategy<Value = Record> {
    let time = || 0..10_000_000_000u64;
    let parts = (name(), name(), time(), time(), time(), 0..1_000_000u64);
    parts.prop_map(|(function, route, arrival, run, cpu, bytes)| Record {
        function,
        route,
        arrival,
        run,
        cpu: Some(cpu),
        bytes,
        memory: (bytes % 3) << 28,
        cold_start: bytes % 2 * cpu,
        ..Record::default()
    })
}

/// Well-formed headers over anything at all.
fn noise() -> impl Strategy<Value = String> {
    let headers = vec![
        "arrival,function,duration,cpu,route,bytes,memory",
        "duration_ns;function;arrival_us",
        "app,func,end_timestamp,duration",
        "HashOwner,HashApp,HashFunction,1,2",
        "function,idle,weight",
        "",
    ];
    let pieces = vec![
        ",",
        ",",
        ",",
        ";",
        "\n",
        "\r",
        "\"",
        "'",
        " ",
        "0",
        "1",
        "9e9",
        "1e300",
        ".",
        "-",
        "é",
        "Mi",
        "2026-01-01T00:00:00Z",
        "-009999-01-01T00:00Z",
        "1,1,1,1\n",
    ];
    (select(headers), vec(select(pieces), 0..30))
        .prop_map(|(header, pieces)| format!("{header}\n{}", pieces.concat()))
}

proptest! {
    #![proptest_config(corelane_fuzz::seeded!())]

    #[test]
    fn a_written_trace_reads_back_the_same_and_holds_no_formula(records in vec(record(), 1..20)) {
        let written = to_workload(records, 0, usize::MAX);
        let mut bytes = Vec::new();
        write(&written, &mut bytes).unwrap();
        for separator in *b",;\t" {
            let mut reader = csv::ReaderBuilder::new();
            let mut reader = reader.delimiter(separator).flexible(true).from_reader(&bytes[..]);
            for row in reader.records() {
                let is_formula = |cell: &str| cell.trim_start().starts_with(['=', '+', '-', '@']);
                prop_assert!(!row.unwrap().iter().any(is_formula));
            }
        }
        let read = Workload { description: String::new(), ..load(bytes).unwrap() };
        prop_assert_eq!(read, written);
    }

    #[test]
    fn order_separator_and_origin_change_nothing(
        arrivals in Just((0..20u64).map(|step| step * 123_457).collect::<Vec<_>>()).prop_shuffle(),
        columns in Just(vec![0, 1, 2, 3]).prop_shuffle(),
        separator in select(vec![",", ";", "\t", "|"]),
        origin in 1_000_000_000_000_000..4_000_000_000_000_000u64,
    ) {
        let file = |arrivals: &[u64], columns: &[usize], separator, origin| {
            let header = ["arrival", "function", "duration", "extra"].map(str::to_owned);
            let rows = arrivals.iter().map(|at| {
                let arrival = crate::Seconds(origin + at).to_string();
                [arrival, format!("f{}", at % 3), format!("0.{at}"), "x".to_owned()]
            });
            let lines = [header].into_iter().chain(rows).map(|cells| {
                let cells: Vec<_> = columns.iter().map(|&index| cells[index].as_str()).collect();
                cells.join(separator) + "\n"
            });
            load(lines.collect::<String>()).unwrap()
        };
        let mut sorted = arrivals.clone();
        sorted.sort_unstable();
        let clean = file(&sorted, &[0, 1, 2], ",", 0);
        prop_assert_eq!(file(&arrivals, &columns, separator, origin), clean);
    }

    #[test]
    fn any_text_gives_a_sound_result_or_an_error_within_the_file(text in noise()) {
        let source = Source::new("t.csv", text.as_str()).unwrap();
        let trace = parse(&source, &Options::default());
        if let Ok(workload) = &trace {
            prop_assert!(workload.calls().is_sorted_by_key(|call| call.arrival));
            prop_assert!(workload.calls().all(|c| c.cpu <= c.duration && c.arrival < 1 << 50));
        }
        let errors = [trace.err(), Mix::parse(&source).err(), crate::idle::parse(&source).err()];
        for error in errors.into_iter().flatten() {
            prop_assert!(error.line <= Some(text.split(['\r', '\n']).count()));
            prop_assert!(!error.cause.contains(char::is_control));
        }
    }
}
