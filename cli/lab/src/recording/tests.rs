use corelane_model::Strategy;
use corelane_scheduler::Config;

use super::*;
use crate::burst::{Burst, Mix};
use crate::sim::{Setup, simulate};
use crate::stats::Summary;

/// A call on one shared core, with times in milliseconds.
fn shared(function: &str, start: u64, run: u64, cpu: u64) -> Record {
    Record {
        function: function.to_owned(),
        arrival: start * 1000,
        run: run * 1000,
        cpu: Some(cpu * 1000),
        shared_cores: 1,
        ..Record::default()
    }
}

fn millis(records: &[Record]) -> Vec<u64> {
    let workload = to_workload(records.to_vec(), 0, usize::MAX);
    workload.calls().map(|call| call.duration / 1000).collect()
}

#[test]
fn a_call_with_a_core_to_itself_keeps_its_time() {
    let mut records = vec![shared("a", 0, 400, 100); 4];
    records.iter_mut().for_each(|one| one.shared_cores = 0);
    assert_eq!(millis(&records), [400; 4]);
    records.iter_mut().for_each(|one| one.shared_cores = 4);
    assert_eq!(millis(&records), [400; 4]);
}

#[test]
fn sharing_is_taken_out_and_sleeping_is_left_in() {
    let mut records = vec![shared("spin", 0, 4000, 1000); 4];
    records.push(shared("sleep", 1000, 1000, 0));
    assert_eq!(millis(&records), [1000; 5]);
}

#[test]
fn a_contended_call_blocks_as_its_function_did_alone() {
    let mut records = vec![shared("upload", 0, 300, 100)];
    records.extend(vec![shared("spin", 1000, 9500, 1000); 9]);
    records.push(shared("upload", 2000, 1100, 100));
    assert_eq!(millis(&records).last(), Some(&300));
}

#[test]
fn the_calls_left_out_still_slow_those_kept() {
    let records = vec![shared("a", 5000, 3000, 2000), shared("b", 6000, 2000, 1000)];
    for (since, limit) in [(5_500_000, 9), (0, 1)] {
        let workload = to_workload(records.clone(), since, limit);
        assert_eq!(workload.functions.len(), 1);
        assert_eq!(workload.sequences, [[Call::on_cpu(0, 1_000_000)]]);
    }
}

#[test]
fn sandboxes_that_were_not_seen_to_start_were_warm() {
    let cold = |record: Record| Record {
        cold_start: 600_000,
        ..record
    };
    let records = vec![
        shared("a", 0, 1000, 0),
        cold(shared("a", 0, 1000, 0)),
        cold(shared("b", 0, 1000, 0)),
        shared("b", 5000, 1000, 0),
        shared("c", 9000, 1000, 0),
        shared("c", 9500, 1000, 0),
    ];
    let functions = to_workload(records, 0, usize::MAX).functions;
    let found: Vec<_> = functions.iter().map(|f| (f.warm, f.cold_start)).collect();
    let alone = Some(200_000);
    assert_eq!(found, [(Some(1), alone), (Some(0), alone), (Some(2), None)]);
}

#[test]
fn a_burst_recorded_under_shared_predicts_other_strategies() {
    let run = |workload: &Workload, strategy| {
        let config = Config {
            strategy,
            cores: 2,
            ..Config::default()
        };
        simulate(workload, &Setup::ideal(config)).unwrap()
    };
    for intensity in [30.0, 60.0, 120.0] {
        let burst = Burst {
            cores: 2,
            intensity,
            window: 60_000_000,
            seed: 1,
            repetitions: 1,
        };
        let truth = burst.generate(&Mix::paper().unwrap()).unwrap();
        let shared = run(&truth, Strategy::Shared);
        let records = truth
            .calls()
            .zip(shared.outcomes())
            .map(|(call, outcome)| Record {
                function: truth.functions[call.function as usize].name.clone(),
                arrival: call.arrival,
                run: outcome.response(),
                cpu: Some(call.cpu),
                shared_cores: 2,
                ..Record::default()
            });
        let mut recorded = to_workload(records.collect(), 0, usize::MAX);
        recorded
            .functions
            .iter_mut()
            .for_each(|one| one.warm = None);
        for strategy in [Strategy::Shared, Strategy::Fifo, Strategy::Fc] {
            let [real, predicted] = [&truth, &recorded].map(|workload| {
                let summary = Summary::of(&run(workload, strategy));
                summary.overall.response_seconds.unwrap().mean
            });
            let error = (predicted / real - 1.0).abs();
            assert!(
                error < 0.1,
                "{strategy} at {intensity}: {predicted} for {real}"
            );
        }
    }
}
