//! Schedules worked out from the strategies' definitions.

use super::*;

/// On one core. The first four calls teach E(a) = 4, E(b) = 1, E(c) = 2, and `x` then holds the
/// core from 10 to 20 while five calls queue.
///
/// | Call  | FIFO | SEPT | EECT | RECT       | FC        |
/// |-------|------|------|------|------------|-----------|
/// | a, 11 | 11   | 4    | 15   | 0 + 4 = 4  | 2 × 4 = 8 |
/// | c, 12 | 12   | 2    | 14   | 7 + 2 = 9  | 2 × 2 = 4 |
/// | b, 15 | 15   | 1    | 16   | 5 + 1 = 6  | 3 × 1 = 3 |
/// | b, 16 | 16   | 1    | 17   | 15 + 1     | 4 × 1 = 4 |
/// | b, 17 | 17   | 1    | 18   | 16 + 1     | 5 × 1 = 5 |
fn contest(strategy: Strategy) -> Vec<f64> {
    let calls = workload(&[
        (0.0, "a", 4.0),
        (4.0, "b", 1.0),
        (5.0, "b", 1.0),
        (7.0, "c", 2.0),
        (10.0, "x", 10.0),
        (11.0, "a", 4.0),
        (12.0, "c", 2.0),
        (15.0, "b", 1.0),
        (16.0, "b", 1.0),
        (17.0, "b", 1.0),
    ]);
    let all = finishes(&calls, &ideal(strategy, 1));
    assert_eq!(all[..5], [4.0, 5.0, 6.0, 9.0, 20.0]);
    all[5..].to_vec()
}

#[test]
fn fifo() {
    assert_eq!(contest(Strategy::Fifo), [24.0, 26.0, 27.0, 28.0, 29.0]);
}

#[test]
fn sept() {
    assert_eq!(contest(Strategy::Sept), [29.0, 25.0, 21.0, 22.0, 23.0]);
}

#[test]
fn eect() {
    assert_eq!(contest(Strategy::Eect), [26.0, 22.0, 27.0, 28.0, 29.0]);
}

#[test]
fn rect() {
    assert_eq!(contest(Strategy::Rect), [24.0, 27.0, 25.0, 28.0, 29.0]);
}

#[test]
fn fc_gives_a_tie_to_the_earlier_arrival() {
    assert_eq!(contest(Strategy::Fc), [29.0, 23.0, 21.0, 24.0, 25.0]);
}

#[test]
fn a_finish_hands_on_its_core_before_an_arrival_at_the_same_instant() {
    let calls = workload(&[
        (0.0, "a", 1.0),
        (1.0, "a", 1.0),
        (1.5, "a", 1.0),
        (2.0, "new", 1.0),
    ]);
    let sept = ideal(Strategy::Sept, 1);
    assert_eq!(finishes(&calls, &sept), [1.0, 2.0, 3.0, 4.0]);
}

#[test]
fn a_finish_informs_an_arrival_at_the_same_instant() {
    let calls = workload(&[
        (0.0, "a", 2.0),
        (1.0, "x", 1.0),
        (2.0, "a", 2.0),
        (2.5, "new", 1.0),
    ]);
    let sept = ideal(Strategy::Sept, 1);
    assert_eq!(finishes(&calls, &sept), [2.0, 3.0, 6.0, 4.0]);
}

#[test]
fn calls_of_no_duration_wait_their_turn_and_take_no_time() {
    let calls = workload(&[(0.0, "z", 0.0), (0.0, "a", 1.0), (0.5, "z", 0.0)]);
    assert_eq!(finishes(&calls, &ideal(Strategy::Fc, 1)), [0.0, 1.0, 1.0]);
    let shared = ideal(Strategy::Shared, 1);
    assert_eq!(finishes(&calls, &shared), [0.0, 1.0, 0.5]);
}

#[test]
fn sharing_slows_calls_only_when_they_outnumber_the_cores() {
    // From 1 to 2.5 three calls get two thirds of a core each.
    let calls = workload(&[(0.0, "a", 3.0), (0.0, "a", 4.0), (1.0, "b", 1.0)]);
    let shared = ideal(Strategy::Shared, 2);
    assert_eq!(finishes(&calls, &shared), [3.5, 4.5, 2.5]);
}

#[test]
fn waiting_is_not_slowed_by_sharing_but_holds_a_pinned_core() {
    let mut calls = workload(&[(0.0, "a", 2.0), (0.0, "sleep", 1.0), (0.0, "io", 2.0)]);
    calls.sequences[0][1].cpu = 0;
    calls.sequences[0][2].cpu = micros(0.5);
    let shared = ideal(Strategy::Shared, 1);
    assert_eq!(finishes(&calls, &shared), [2.5, 1.0, 2.5]);
    assert_eq!(finishes(&calls, &ideal(Strategy::Fifo, 1)), [2.0, 3.0, 5.0]);
}

#[test]
fn nodes_take_calls_in_turn() {
    let calls = workload(&[(0.0, "a", 3.0), (0.0, "a", 1.0), (0.0, "a", 1.0)]);
    let setup = Setup {
        nodes: 2,
        ..ideal(Strategy::Fifo, 1)
    };
    assert_eq!(finishes(&calls, &setup), [3.0, 1.0, 4.0]);
    let run = simulate(&calls, &setup).unwrap();
    let nodes = run.outcomes().map(|call| &run.nodes[call.node.unwrap()]);
    assert_eq!(nodes.collect::<Vec<_>>(), ["node-0", "node-1", "node-0"]);
}

#[test]
fn adaptive_pauses_a_long_call_and_lends_a_waiting_ones_core() {
    // The first three teach it the functions.
    let mut calls = workload(&[
        (0.0, "long", 4.0),
        (5.0, "short", 0.5),
        (6.0, "wait", 2.0),
        (10.0, "long", 4.0),
        (11.0, "short", 0.5),
        (11.25, "wait", 2.0),
    ]);
    calls.sequences[0][2].cpu = 0;
    calls.sequences[0][5].cpu = 0;
    let mut setup = ideal(Strategy::Adaptive, 1);
    assert_eq!(finishes(&calls, &setup)[3..], [14.5, 11.5, 13.25]);
    setup.pause = 1000;
    assert_eq!(finishes(&calls, &setup)[3..], [14.501, 11.5, 13.25]);
}
