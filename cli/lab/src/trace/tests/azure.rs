use std::fs;

use super::*;

const COUNTS: &str = "HashOwner,HashApp,HashFunction,Trigger,480,481,482\n\
                      o,p,f,http,20000,0,3\no,p,g,timer,0,1,0\no,p,unknown,queue,2,0,0\n";
const DURATIONS: &str = "HashOwner,HashApp,HashFunction,Average,Count,Minimum,Maximum,\
    percentile_Average_0,percentile_Average_1,percentile_Average_25,percentile_Average_50,\
    percentile_Average_75,percentile_Average_99,percentile_Average_100\n\
    o,p,g,0,1,0.0,0.0,0,0,0,0,0,0,0\no,p,f,100,9,0.0,9000.0,0,40,70,80,90,600,2000\n";

fn load_2019(counts: &str, options: &Options) -> Result<Workload, InputError> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("invocations_per_function_md.d01.csv");
    fs::write(&path, counts).unwrap();
    let durations = "function_durations_percentiles.d01.csv";
    fs::write(folder.path().join(durations), DURATIONS).unwrap();
    read(&path, options)
}

#[test]
fn a_call_of_2021_arrives_its_duration_before_it_ends() {
    let text = "app,func,end_timestamp,duration\nx,f,2,0\ny,f,3,2.5\nx,f,4,1\n";
    let expected = [
        (500_000, "y/f", 2_500_000),
        (2_000_000, "x/f", 0),
        (3_000_000, "x/f", 1_000_000),
    ];
    assert_eq!(rows(&load(text).unwrap()), expected);
}

#[test]
fn a_call_of_2021_may_begin_before_the_trace() {
    let workload = load("app,func,end_timestamp,duration\nx,f,1,3\nx,f,1,0\n").unwrap();
    assert_eq!(
        rows(&workload),
        [(0, "x/f", 3_000_000), (3_000_000, "x/f", 0)]
    );
}

#[test]
fn calls_of_2019_keep_their_minutes_percentiles_and_mean() {
    let workload = load_2019(COUNTS, &Options::default()).unwrap();
    let mut by_minute = [0; 3];
    for call in workload.calls() {
        by_minute[(call.arrival / 60_000_000) as usize] += 1;
    }
    assert_eq!(by_minute, [20_000, 1, 3]);
    assert!(workload.description.contains("leaving out 2 calls"));

    let millis = workload.calls().map(|call| call.duration as f64 / 1e3);
    let millis: Vec<_> = millis.collect();
    let mean = millis.iter().sum::<f64>() / millis.len() as f64;
    assert!((mean - 100.0).abs() < 3.0, "{mean}");
    for (percentile, stated) in [(70.0, 0.25), (80.0, 0.5), (90.0, 0.75), (600.0, 0.99)] {
        let below = millis.iter().filter(|&&one| one <= percentile).count();
        let share = below as f64 / millis.len() as f64;
        assert!((share - stated).abs() < 0.01, "{share} < {percentile}");
    }
}

#[test]
fn the_seed_and_not_the_order_of_rows_decides_what_is_drawn() {
    let mut lines: Vec<_> = COUNTS.lines().collect();
    lines[1..].reverse();
    let mut options = Options::default();
    let first = load_2019(COUNTS, &options).unwrap();
    assert!(first == load_2019(&lines.join("\n"), &options).unwrap());
    options.seed += 1;
    assert!(first.sequences != load_2019(COUNTS, &options).unwrap().sequences);
}

#[test]
fn only_the_chosen_minutes_count_towards_the_limit() {
    let counts = COUNTS.replace("20000", "9e18");
    let mut options = Options::default();
    let error = load_2019(&counts, &options).unwrap_err();
    assert_eq!(error.line, Some(2));
    assert!(error.cause.contains("limit of 50000000 calls"));
    (options.from, options.window) = (60_000_000, Some(60_000_000));
    let workload = load_2019(&counts, &options).unwrap();
    assert!(matches!(rows(&workload)[..], [(..60_000_000, "o/p/g", 0)]));
}

#[test]
fn the_wrong_or_a_missing_file_of_2019_is_explained() {
    let garbled = load(COUNTS.replace("481", "4.81E+02")).unwrap_err();
    assert!(garbled.cause.contains("is not a minute"));
    assert!(load(COUNTS).unwrap_err().cause.contains("with --durations"));
    assert!(
        load(DURATIONS)
            .unwrap_err()
            .cause
            .contains("no columns of minutes")
    );
}
