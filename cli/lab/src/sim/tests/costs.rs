//! What an ideal node leaves out, and sizing.

use std::time::Duration;

use super::*;

fn slow_to_start(strategy: Strategy, cores: usize) -> Setup {
    Setup {
        cold_start: Setting::Fallback(micros(2.0)),
        memory: Setting::Fallback(1),
        ..ideal(strategy, cores)
    }
}

#[test]
fn overhead_delays_the_reply_but_not_the_next_call() {
    let calls = workload(&[(0.0, "a", 1.0), (0.0, "a", 1.0)]);
    let setup = Setup {
        overhead: micros(0.25),
        ..ideal(Strategy::Fifo, 1)
    };
    assert_eq!(finishes(&calls, &setup), [1.25, 2.25]);
}

#[test]
fn a_cold_start_holds_a_core_or_shares_them() {
    let calls = workload(&[(0.0, "a", 1.0), (0.0, "a", 1.0)]);
    let fifo = slow_to_start(Strategy::Fifo, 1);
    assert_eq!(finishes(&calls, &fifo), [3.0, 4.0]);
    let shared = slow_to_start(Strategy::Shared, 1);
    assert_eq!(finishes(&calls, &shared), [6.0, 6.0]);
}

#[test]
fn each_way_of_warming_avoids_the_cold_start() {
    let mut calls = workload(&[(0.0, "a", 1.0), (0.0, "a", 1.0)]);
    let cold = slow_to_start(Strategy::Fc, 2);
    let warm = Setting::Always(2);
    assert_eq!(finishes(&calls, &Setup { warm, ..cold }), [1.0, 1.0]);
    let min_warm = 2;
    assert_eq!(finishes(&calls, &Setup { min_warm, ..cold }), [1.0, 1.0]);
    calls.functions[0].warm = Some(2);
    assert_eq!(finishes(&calls, &cold), [1.0, 1.0]);
}

#[test]
fn a_trace_gives_the_cold_start_unless_it_is_overruled() {
    let mut calls = workload(&[(0.0, "a", 1.0)]);
    calls.functions[0].cold_start = Some(micros(5.0));
    assert_eq!(finishes(&calls, &slow_to_start(Strategy::Fc, 1)), [6.0]);
    assert_eq!(finishes(&calls, &ideal(Strategy::Fc, 1)), [1.0]);
}

#[test]
fn a_small_pool_brings_cold_starts_back() {
    let calls = workload(&[(0.0, "a", 1.0), (10.0, "b", 1.0), (20.0, "a", 1.0)]);
    let mut setup = slow_to_start(Strategy::Fc, 1);
    assert_eq!(finishes(&calls, &setup), [3.0, 13.0, 21.0]);
    setup.config.memory_pool = 1;
    assert_eq!(finishes(&calls, &setup), [3.0, 13.0, 23.0]);
}

#[test]
fn refused_calls_fail_with_their_reason() {
    let calls = workload(&[(0.0, "a", 9.0), (1.0, "a", 1.0), (2.0, "a", 1.0)]);
    let mut setup = ideal(Strategy::Fifo, 1);
    (setup.config.max_calls, setup.config.max_wait) = (1, Duration::from_secs(5));
    assert_eq!(finishes(&calls, &setup), [9.0, 6.0, 2.0]);
    let run = simulate(&calls, &setup).unwrap();
    let reasons = run
        .outcomes()
        .map(|call| Some(run.reasons.get(call.failure?)));
    let expected = [None, Some(Reason::QueueTimeout), Some(Reason::QueueFull)];
    assert_eq!(reasons.collect::<Vec<_>>(), expected);
}

#[test]
fn work_that_outlasts_the_clock_is_an_error() {
    let calls = workload(&[(0.0, "a", 9e8); 30]);
    for strategy in Strategy::ALL {
        assert!(simulate(&calls, &ideal(strategy, 1)).is_err(), "{strategy}");
    }
}

#[test]
fn a_call_that_stays_paused_for_years_is_an_error() {
    let calls = workload(&[(0.0, "a", 9e8), (100.0, "b", 9e8)]);
    assert!(simulate(&calls, &ideal(Strategy::Adaptive, 1)).is_err());
}

#[test]
fn sizing_finds_the_fewest_cores() {
    // Twenty calls at once take ⌈20 / cores⌉ rounds.
    let calls = workload(&[(0.0, "a", 1.0); 20]);
    let size = |target| {
        let found = fewest_cores(target, |cores| {
            simulate(&calls, &ideal(Strategy::Fifo, cores))
        });
        found.map(|it| it.meets_target.then_some(it.cores)).unwrap()
    };
    assert_eq!(size(25.0), Some(1));
    assert_eq!(size(3.0), Some(7));
    assert_eq!(size(1.0), Some(20));
    assert_eq!(size(0.5), None);
}
