//! The queue and the cores. The simulator's tests hold a worked schedule for each strategy.

use std::time::Duration;

use corelane_model::Strategy;
use corelane_scheduler::*;

use crate::model::{Node, State, config};

/// Finishes calls one at a time, and gives the order in which the waiting ones ran.
fn run_order(node: &mut Node) -> Vec<CallKey> {
    let mut order = Vec::new();
    while !node.waiting.is_empty() {
        node.finish(node.running()[0], true);
        node.settle();
        order.extend(node.running());
    }
    order
}

#[test]
fn strategies_parse_in_any_case_and_errors_list_them() {
    for strategy in Strategy::ALL {
        assert_eq!(strategy.to_string().to_lowercase().parse(), Ok(strategy));
    }
    assert_eq!(
        "SJF".parse::<Strategy>().unwrap_err().to_string(),
        r#"unknown strategy "SJF": use one of FIFO, SEPT, EECT, RECT, FC, Shared, Adaptive"#
    );
}

#[test]
fn a_new_strategy_reorders_the_calls_that_are_queued() {
    let mut node = Node::new(config(Strategy::Fifo, 1, 9));
    let (long, short) = (node.add(1, 0), node.add(1, 0));
    node.serve(long, 900);
    node.serve(short, 10);
    let [_, second, third] = [long, long, short].map(|it| node.send(it));
    node.configure(config(Strategy::Sept, 1, 9));
    assert_eq!(run_order(&mut node), [third, second]);
}

#[test]
fn only_the_last_ten_calls_set_the_expected_time() {
    for (quick_calls, goes_first) in [(9, false), (10, true)] {
        let mut node = Node::new(config(Strategy::Sept, 1, 9));
        let (steady, changed) = (node.add(1, 0), node.add(1, 0));
        node.serve(steady, 50);
        node.serve(changed, 1000);
        (0..quick_calls).for_each(|_| node.serve(changed, 10));
        let [.., call] = [steady, steady, changed].map(|it| node.send(it));
        assert_eq!(run_order(&mut node)[0] == call, goes_first);
    }
}

#[test]
fn a_failed_call_counts_in_the_history_and_a_cold_start_does_not() {
    let mut node = Node::new(config(Strategy::Sept, 1, 9));
    let [crashes, slow_to_start, middling] = [(); 3].map(|()| node.add(1, 0));
    let call = node.send(crashes);
    node.wait(500);
    node.finish(call, false);
    let call = node.call(slow_to_start, 0);
    node.prepared(slow_to_start, true);
    node.wait(5000);
    node.settle();
    node.finish(call, true);
    node.serve(middling, 100);

    let [_, a, b, c] = [middling, crashes, middling, slow_to_start].map(|it| node.send(it));
    assert_eq!(run_order(&mut node), [c, b, a]);
}

#[test]
fn the_queue_is_bounded_by_calls_bytes_and_time() {
    let mut node = Node::new(Config {
        max_calls: 2,
        max_bytes: 10,
        max_wait: Duration::from_secs(1),
        ..config(Strategy::Fc, 1, 100)
    });
    let function = node.add(1, 1);
    node.settle();
    let calls = [99, 6, 5, 4, 0].map(|bytes| node.call(function, bytes));
    let (bytes, full) = (Some(Refusal::QueueBytes), Some(Refusal::QueueFull));
    assert_eq!(
        calls.map(|it| node.refusal(it)),
        [None, None, bytes, None, full]
    );
    node.wait(999);
    assert_eq!(node.waiting.len(), 2);
    node.wait(1);
    assert_eq!(node.refusal(calls[1]), Some(Refusal::QueueTimeout));
    assert_eq!(node.running(), [calls[0]]);
}

#[test]
fn a_warm_call_goes_back_to_its_unfrozen_sandbox_on_the_same_core() {
    let mut node = Node::new(config(Strategy::Fc, 2, 9));
    let (a, b) = (node.add(1, 0), node.add(1, 0));
    for function in [a, b, b, a, a, b] {
        node.serve(function, 1);
    }
    assert_eq!(node.count(|it| matches!(it, Action::Freeze { .. })), 0);
    node.wait(100);
    assert_eq!(node.all(State::Frozen).len(), 2);
}

#[test]
fn shared_runs_everything_at_once_and_leaving_it_restores_the_limit() {
    let mut node = Node::new(config(Strategy::Shared, 1, 9));
    let function = node.add(1, 0);
    let shared = [(); 3].map(|()| node.send(function));
    assert_eq!(node.running().len(), 3);

    node.configure(config(Strategy::Fc, 1, 9));
    let pinned = node.send(function);
    for call in shared {
        assert!(node.waiting.contains_key(&pinned));
        node.finish(call, true);
    }
    assert_eq!(node.running(), [pinned]);
}

#[test]
fn a_call_that_never_ran_teaches_nothing() {
    for strategy in [Strategy::Sept, Strategy::Adaptive] {
        let mut node = Node::new(config(strategy, 1, 9));
        let [short, medium, long] = [(); 3].map(|()| node.add(1, 0));
        for (function, millis) in [(short, 10), (medium, 100), (long, 900)] {
            node.serve(function, millis);
        }
        for _ in 0..40 {
            let call = node.send(long);
            node.withdraw(call, true);
        }
        let [first, _, next] = [short, long, medium].map(|it| node.send(it));
        node.finish(first, true);
        assert_eq!(node.running(), [next], "{strategy}");
    }
}

#[test]
fn a_call_that_has_waited_elsewhere_keeps_its_age() {
    let mut node = Node::new(config(Strategy::Fifo, 1, 9));
    let function = node.add(1, 0);
    node.serve(function, 100);
    let [_, newer] = [function; 2].map(|it| node.send(it));
    let older = node.call_late(function, Duration::from_millis(50));
    assert_eq!(run_order(&mut node), [older, newer]);
}
