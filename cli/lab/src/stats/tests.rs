use corelane_model::Reason;
use proptest::prelude::*;

use super::*;

#[test]
fn stretch_divides_by_each_functions_own_idle_time() {
    let calls = [
        ("a", 0, 0, 1000),
        ("b", 0, 1000, 2000),
        ("b", 0, 2000, 6000),
    ];
    let mut run = Run::example("FIFO", &calls);
    run.functions[0].idle = 2_000_000;
    run.sequences[0][1].cold = true;
    let summary = Summary::of(&run);
    assert_eq!(summary.functions["a"].stretch.unwrap().mean, 0.5);
    assert_eq!(summary.functions["b"].stretch.unwrap().p50, 40.0);
    assert_eq!(summary.overall.response_seconds.unwrap().mean, 3.0);
    assert_eq!(summary.overall.stretch.unwrap().p50, 20.0);
    assert_eq!(summary.overall.cold_starts, 1);
    assert_eq!(summary.makespan_seconds, 6.0);
}

#[test]
fn a_quick_refusal_is_counted_and_is_no_quick_answer() {
    let mut run = Run::example("FIFO", &[("a", 0, 0, 1000), ("b", 0, 0, 1)]);
    run.refuse(1, Reason::QueueFull);
    let summary = Summary::of(&run);
    assert_eq!((summary.overall.calls, summary.overall.failed), (2, 1));
    assert_eq!(summary.overall.response_seconds.unwrap().mean, 1.0);
    assert_eq!(summary.functions["b"].response_seconds, None);
    assert_eq!(summary.failures["QueueFull"], 1);
}

proptest! {
    #![proptest_config(corelane_fuzz::seeded!())]

    #[test]
    fn percentiles_match_a_full_sort(mut values in prop::collection::vec(0.0..100.0, 1..200)) {
        let all = Distribution::of(values.clone()).unwrap();
        values.sort_by(f64::total_cmp);
        let found = [all.p5, all.p25, all.p50, all.p75, all.p95, all.p99, all.max];
        for (percent, found) in [5.0, 25.0, 50.0, 75.0, 95.0, 99.0, 100.0].into_iter().zip(found) {
            let rank: f64 = percent / 100.0 * (values.len() - 1) as f64;
            let (low, high) = (values[rank.floor() as usize], values[rank.ceil() as usize]);
            prop_assert!((found - (low + (high - low) * rank.fract())).abs() < 1e-9);
        }
    }
}
