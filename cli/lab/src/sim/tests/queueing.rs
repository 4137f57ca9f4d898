//! Poisson arrivals, against the formulas of queueing theory.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

const CALLS: usize = 100_000;

/// Nine calls in ten take 0.5 s and the rest 5.5 s: E[S] = 1 and E[S²] = 3.25.
fn two_sizes(rate: f64) -> Workload {
    poisson(rate, |rng| match rng.random_bool(0.9) {
        true => ("short", 0.5),
        false => ("long", 5.5),
    })
}

fn poisson(rate: f64, draw: impl Fn(&mut StdRng) -> (&'static str, f64)) -> Workload {
    let mut rng = StdRng::seed_from_u64(1);
    let mut now = 0.0;
    let rows = (0..CALLS).map(|_| {
        now += exponential(&mut rng) / rate;
        let (function, duration) = draw(&mut rng);
        (now, function, duration)
    });
    workload(&rows.collect::<Vec<_>>())
}

fn exponential(rng: &mut StdRng) -> f64 {
    -(1.0 - rng.random::<f64>()).ln()
}

#[track_caller]
fn assert_mean_response(calls: &Workload, setup: &Setup, expected: f64) {
    let run = simulate(calls, setup).unwrap();
    let mean = seconds(run.outcomes().map(Outcome::response).sum()) / CALLS as f64;
    assert!(
        (mean / expected - 1.0).abs() < 0.04,
        "{mean} for {expected}"
    );
}

#[test]
fn fifo_follows_pollaczek_khinchine() {
    let expected = 1.0 + 0.5 * 3.25 / (2.0 * (1.0 - 0.5));
    assert_mean_response(&two_sizes(0.5), &ideal(Strategy::Fifo, 1), expected);
}

#[test]
fn sharing_depends_on_the_mean_duration_alone() {
    let shared = ideal(Strategy::Shared, 1);
    let expected = 1.0 / (1.0 - 0.5);
    assert_mean_response(&two_sizes(0.5), &shared, expected);
    assert_mean_response(&poisson(0.5, |_| ("f", 1.0)), &shared, expected);
}

#[test]
fn sept_follows_cobham() {
    let residual = 0.5 * 3.25 / 2.0;
    let short_load = 0.5 * 0.9 * 0.5;
    let short_wait = residual / (1.0 - short_load);
    let expected = 1.0 + 0.9 * short_wait + 0.1 * short_wait / (1.0 - 0.5);
    assert_mean_response(&two_sizes(0.5), &ideal(Strategy::Sept, 1), expected);
}

#[test]
fn two_cores_follow_erlang() {
    let calls = poisson(1.2, |rng| ("f", exponential(rng)));
    let expected = 1.0 / (1.0 - 0.6 * 0.6);
    assert_mean_response(&calls, &ideal(Strategy::Fifo, 2), expected);
    assert_mean_response(&calls, &ideal(Strategy::Shared, 2), expected);
}
