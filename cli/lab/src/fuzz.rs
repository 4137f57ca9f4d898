use std::{fs, io};

use corelane_fuzz::{bytes, fields, text};

use crate::burst::{Burst, Mix};
use crate::{Report, Run, Source, Workload, saved, trace};

fn read_trace(input: &[u8]) -> Option<Workload> {
    let source = Source::new("t.csv", input).ok()?;
    trace::parse(&source, &trace::Options::default()).ok()
}

#[test]
fn trace() {
    let examples = [
        "arrival,function,duration,cpu,route,bytes,memory\n0,a,1.5,1,/b,7,64Mi\n2,\"c\",0,,,,\n",
        "\u{feff}Title\r\n\r\nArrival;Function;Duration (ms)\r\n0,25;'=a;1.500,5\r\n",
        "arrival\tfunction\tduration\n2024-01-02T03:04:05.6Z\ta\t1e-3\n",
        "app,func,end_timestamp,duration\nx,f,2,0\ny,f,3,2.5\n",
    ];
    bytes(&examples, |input| {
        let Some(workload) = read_trace(input) else {
            return;
        };
        let mut written = Vec::new();
        trace::write(&workload, &mut written).unwrap();
        let times = |it: &Workload| Vec::from_iter(it.calls().map(|it| (it.arrival, it.duration)));
        assert!(times(&workload).is_sorted_by_key(|(arrival, _)| arrival));
        assert_eq!(
            read_trace(&written).map(|it| times(&it)),
            Some(times(&workload))
        );
    });
}

#[test]
fn azure_2019_trace() {
    let percentiles = [0, 1, 25, 50, 75, 99, 100].map(|it| format!(",percentile_Average_{it}"));
    let example = format!(
        "HashOwner,HashApp,HashFunction,1,2\no,p,f,3,0\n\0\
         HashOwner,HashApp,HashFunction{}\no,p,f,0,4,7,8,9,60,200\n",
        percentiles.concat()
    );
    let file = tempfile::NamedTempFile::new().unwrap();
    let options = trace::Options {
        durations: Some(file.path().into()),
        ..Default::default()
    };
    text(&[example], |input| {
        let [counts, durations] = fields(input);
        // One cell may rightly ask for millions of calls, which would be all that we tried.
        let is_large = |cell: &str| cell.parse::<f64>().is_ok_and(|count| count > 2000.0);
        if counts
            .split(|c: char| !c.is_ascii_alphanumeric())
            .any(is_large)
        {
            return;
        }
        fs::write(&file, durations).unwrap();
        let source = Source::new("t.csv", counts);
        if let Ok(workload) = source.and_then(|source| trace::parse(&source, &options)) {
            assert!(workload.calls().is_sorted_by_key(|call| call.arrival));
        }
    });
}

#[test]
fn mix() {
    let example = "function,weight,duration,cpu,route,payload\nsleep,2,,,,\na,0.5,1,0.5,/b,c\n";
    let burst = Burst {
        cores: 1,
        intensity: 10.0,
        window: 60_000_000,
        seed: 0,
        repetitions: 1,
    };
    bytes(&[example], |input| {
        let mix = Source::new("m.csv", input).and_then(|source| Mix::parse(&source));
        if let Some(workload) = mix.ok().and_then(|mix| burst.generate(&mix).ok()) {
            assert_eq!(workload.calls().count(), 11);
        }
    });
}

#[test]
fn saved_runs() {
    let mut example = Vec::new();
    let run = Run::example("FC", &[("a", 1, 2, 3), ("b", 2, 3, 9)]);
    saved::write(&[run], &mut example).unwrap();
    bytes(&[example], |input| {
        if let Ok(runs) = Source::new("r.json", input).and_then(|it| saved::parse(&it)) {
            let runs = saved::pool(runs);
            Report::new(&runs).write_html(io::sink()).unwrap();
        }
    });
}
