mod azure;
mod properties;

use super::*;
use crate::Call;
use crate::Micros;

const CLEAN: &str = "arrival,function,duration\n0,a,1.5\n0.25,b,0\n2,a,0.012\n";

fn load(bytes: impl Into<Vec<u8>>) -> Result<Workload, InputError> {
    parse(&Source::new("t.csv", bytes)?, &Options::default())
}

/// Each call's arrival, function and duration.
fn rows(workload: &Workload) -> Vec<(Micros, &str, Micros)> {
    let name = |call: &Call| workload.functions[call.function as usize].name.as_str();
    let calls = workload.calls();
    calls.map(|c| (c.arrival, name(c), c.duration)).collect()
}

#[test]
fn reads_the_clean_file() {
    let expected = [
        (0, "a", 1_500_000),
        (250_000, "b", 0),
        (2_000_000, "a", 12_000),
    ];
    assert_eq!(rows(&load(CLEAN).unwrap()), expected);
}

#[test]
fn files_as_people_save_them_give_the_clean_result() {
    let with_arrivals = |header: &str, [a, b, c]: [&str; 3]| {
        format!("{header},function,duration\n{a},a,1.5\n{b},b,0\n{c},a,0.012\n")
    };
    let forms = [
        "arrival,function,duration\n2,a,0.012\n0.25,b,0\n0,a,1.5".to_owned(),
        "Duration ,note, FUNCTION,Arrival\n1.5,,a,0\n0,\"x,\ny\",b,0.25\n1.2e-2,z, a ,2\n".into(),
        "arrival,function,Duration (ms)\n0,a,1500\n0.25,b,0\n2,a,12\n".into(),
        format!("\u{feff}{CLEAN}"),
        format!("Calls, by \"arrival\n\nsep=,\n{CLEAN},,\n  \n"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', ";").replace('.', ","),
        with_arrivals("arrival", ["1767225600", "1767225600.25", "1767225602"]),
        with_arrivals(
            "arrival_ms",
            ["1767225600000", "1767225600250", "1767225602000"],
        ),
        with_arrivals(
            "arrival",
            [
                "2025-12-31T23:59:59Z",
                "2026-01-01T01:59:59.25+02:00",
                "2026-01-01 00:00:01 UTC",
            ],
        ),
        with_arrivals(
            "arrival",
            [
                "2026-01-01 10:00",
                "2026-01-01 10:00:00.250",
                "2026-01-01T10:00:02",
            ],
        ),
    ];
    for form in forms {
        assert_eq!(load(form.as_str()), load(CLEAN), "{form:?}");
    }
    let utf16 = format!("\u{feff}{CLEAN}");
    let utf16: Vec<u8> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(load(utf16), load(CLEAN));
}

#[test]
fn a_bad_row_is_named_with_its_line_and_cause() {
    let faults = [
        ("3,a,fast", "duration \"fast\" is not a plain number"),
        ("3,a,NaN", "duration \"NaN\" is not a plain number"),
        ("inf,a,1", "arrival \"inf\" is not a plain number"),
        ("3,a,-1", "duration \"-1\" is negative"),
        ("3,a,1e12", "over the limit of 1000 days"),
        ("3,a", "duration is empty"),
        ("3, ,1", "function is empty"),
        ("3,a,1,5", "the row has 4 cells and the header has 3"),
        ("3,\"a,1\n4,b,1", "a quote is never closed"),
        (
            "3,a,\"1,250\"",
            "has a comma, but a number on line 3 has a point",
        ),
        ("1767225600000,a,1", "name the column arrival_ms"),
        ("1767225600,a,1", "1000 days after line 3's"),
        ("01/02/2026 10:00,a,1", "is not an ISO 8601 time"),
        ("2026-01-01T00:00Z,a,1", "but the first row has a number"),
        ("3,a,\x1b[2J", "\\u{1b}[2J"),
    ];
    for (row, cause) in faults {
        for end in ["\n", "\r\n", "\r"] {
            let error = load(format!("Title\n{CLEAN}\n{row}\n").replace('\n', end)).unwrap_err();
            assert_eq!(error.line, Some(7), "{error} with {end:?}");
            assert!(error.cause.contains(cause), "{error}");
        }
    }
}

#[test]
fn a_bad_file_is_named_with_its_cause() {
    let faults: [(&[u8], &str); 14] = [
        (b" \n", "t.csv: the file is empty"),
        (b"arrival,function,duration\n", "the trace has no calls"),
        (b"0,a,1\n", "line 1: no header in the first 100 lines"),
        (
            b"T\narrival;function\n",
            "line 2: the header has no column \"duration\"",
        ),
        (
            b"arrival,function,duration,Duration\n",
            "\"duration\" twice",
        ),
        (
            b"arrival,function,duration\n0,caf\xe9,1\n",
            "line 2: this is not UTF-8",
        ),
        (
            b"arrival;function;duration\n0;a;1,250\n",
            "for decimals or thousands",
        ),
        (
            b"arrival;function;duration_ms\n0;a;1.250\n",
            "for decimals or thousands",
        ),
        (
            b"arrival,duration,function\n0,1,\"a\n1,1,b\n",
            "line 2: a quote is never closed",
        ),
        (
            b"arrival,function,duration\n46023.5,a,1\n46023.6,a,1\n",
            "count of days",
        ),
        (
            b"arrival,function,duration,cpu\n0,a,1,95\n",
            "longer than the duration",
        ),
        (
            b"arrival,function,duration,memory\n0,a,1,256\n",
            "a unit as in 256Mi",
        ),
        (
            b"arrival,function,duration,bytes\n0,a,1,1.5\n",
            "not a whole number",
        ),
        (
            b"arrival,function,duration,bytes\n0,a,1,2Gi\n",
            "over the limit of 1Gi",
        ),
    ];
    for (bytes, message) in faults {
        let error = load(bytes).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_name_past_the_limit_is_refused_in_a_short_message() {
    let error = load(format!("{CLEAN}3,{},1", "x".repeat(65_537))).unwrap_err();
    assert!(error.cause.ends_with("over the limit of 65536 bytes"));
    assert!(error.cause.len() < 100);
}

#[test]
fn a_file_past_the_limit_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len((2 << 30) + 1).unwrap();
    let error = read(file.path(), &Options::default()).unwrap_err();
    assert_eq!(error.cause, "the file is over the limit of 2 GiB");
}

#[test]
fn optional_cells_may_be_empty() {
    let text = "arrival,function,duration,cpu,route,bytes,memory\n\
                5,a,1,0.25,/x,2KiB,256Mi\n5,a,2,,,,\n";
    let workload = load(text).unwrap();
    let calls = workload.calls();
    let calls: Vec<_> = calls
        .map(|c| (c.arrival, c.cpu, c.route, c.bytes))
        .collect();
    let at = 5_000_000;
    assert_eq!(
        calls,
        [(at, 250_000, Some(0), 2048), (at, 2_000_000, None, 0)]
    );
    assert_eq!(workload.functions[0].memory, Some(256 << 20));
}

#[test]
fn a_period_is_cut_out_and_starts_at_zero() {
    let cut = |from, window| {
        let options = Options {
            from,
            window,
            ..Options::default()
        };
        parse(&Source::new("t.csv", CLEAN)?, &options)
    };
    assert_eq!(
        rows(&cut(200_000, Some(1_800_000)).unwrap()),
        [(50_000, "b", 0)]
    );
    let error = cut(3_000_000, None).unwrap_err();
    assert!(error.cause.ends_with("runs from 0 s to 2 s"), "{error}");
}
