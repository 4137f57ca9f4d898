use super::*;
use crate::Source;

fn burst(cores: usize, intensity: f64) -> Burst {
    Burst {
        cores,
        intensity,
        window: 60_000_000,
        seed: 1,
        repetitions: 1,
    }
}

fn counts(workload: &Workload) -> Vec<usize> {
    let mut counts = vec![0; workload.functions.len()];
    for call in workload.calls() {
        counts[call.function as usize] += 1;
    }
    counts
}

fn parse(text: &str) -> Result<Mix, String> {
    Mix::parse(&Source::new("mix.csv", text).unwrap()).map_err(|error| error.to_string())
}

#[test]
fn the_papers_burst_has_its_size_and_load() {
    let workload = burst(10, 120.0).generate(&Mix::paper().unwrap()).unwrap();
    assert_eq!(counts(&workload), [120; 11]);
    let work = seconds(workload.calls().map(|call| call.duration).sum());
    assert_eq!((100.0 * work / (10.0 * 60.0)).round(), 229.0);
    assert!(workload.calls().is_sorted_by_key(|call| call.arrival));

    let mut quarters = [0; 4];
    for call in workload.calls() {
        quarters[(call.arrival / 15_000_000) as usize] += 1;
    }
    assert!(quarters.iter().all(|count| (280..380).contains(count)));
}

#[test]
fn a_repetition_is_the_burst_of_the_next_seed() {
    let sequences = |seed, repetitions| {
        let burst = Burst {
            seed,
            repetitions,
            ..burst(2, 30.0)
        };
        burst.generate(&Mix::paper().unwrap()).unwrap().sequences
    };
    let both = sequences(7, 2);
    assert_ne!(both[0], both[1]);
    assert_eq!(both, [sequences(7, 1), sequences(8, 1)].concat());
}

#[test]
fn weights_split_the_same_total_and_a_window_keeps_the_rate() {
    let mut mix = Mix::of(["rare", "usual", "never"]).unwrap();
    mix.set_weight("rare", 0.25).unwrap();
    mix.set_weight("never", 0.0).unwrap();
    let mut burst = burst(2, 30.0);
    assert_eq!(counts(&burst.generate(&mix).unwrap()), [13, 53, 0]);
    burst.window /= 3;
    assert_eq!(counts(&burst.generate(&mix).unwrap()), [4, 18, 0]);
}

#[test]
fn a_mix_file_gives_times_routes_and_payloads() {
    let text = "function,weight,duration,cpu,route,payload\n\
                a,2,0.5,0.1,/x?y=1,\"{\"\"n\"\": 1}\"\nsleep,,,,,\n";
    let mix = parse(text).unwrap();
    assert_eq!(mix.untimed(), None);
    let workload = burst(1, 30.0).generate(&mix).unwrap();
    assert_eq!(counts(&workload), [22, 11]);
    assert_eq!(workload.functions[0].payload.as_deref(), Some("{\"n\": 1}"));
    let call = workload.typical_calls()[0].unwrap();
    assert_eq!((call.duration, call.cpu, call.bytes), (500_000, 100_000, 8));
    assert_eq!(&workload.routes[call.route.unwrap()], "/x?y=1");
    assert_eq!(parse("function\nsleep\nb\n").unwrap().untimed(), Some("b"));
}

#[test]
fn a_mix_that_has_one_required_column_still_finds_its_header_and_separator() {
    let clean = parse("function,weight\na,2\n").unwrap();
    assert_eq!(parse("function;\na;\n"), parse("function\na\n"));
    assert_eq!(parse("My mix\nWeight;Function\n2;a\n").unwrap(), clean);
}

#[test]
fn impossible_bursts_are_refused() {
    let mut mix = Mix::of(["a"]).unwrap();
    for intensity in [0.0, -1.0, f64::NAN] {
        assert_eq!(burst(2, intensity).generate(&mix), Err(BurstError::Empty));
    }
    assert_eq!(burst(2, 1e30).generate(&mix), Err(BurstError::TooManyCalls));
    assert_eq!(
        mix.set_weight("a", -1.0),
        Err(BurstError::BadWeight("a".into()))
    );
    let unknown = mix.set_weight("b", 1.0).unwrap_err().to_string();
    assert_eq!(unknown, "the mix has no function \"b\"; it has a");
    mix.set_weight("a", 0.0).unwrap();
    assert_eq!(burst(2, 30.0).generate(&mix), Err(BurstError::NoWeight));
    assert!(
        parse("function,weight\na,1\nTotal,1")
            .unwrap_err()
            .contains("row of totals")
    );
    let repeated = parse("function\na\na\n").unwrap_err();
    assert_eq!(repeated, "mix.csv, line 3: the mix has \"a\" twice");
}
