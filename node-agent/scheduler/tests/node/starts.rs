//! Cold starts, and what goes wrong in them.

use std::time::Duration;

use corelane_model::Strategy;
use corelane_scheduler::*;

use crate::model::{Node, State, config};

fn cold_start(node: &Node) -> Option<Duration> {
    match node.log.last() {
        Some(&Action::Run { cold_start, .. }) => cold_start,
        other => panic!("{other:?} is no Run"),
    }
}

#[test]
fn a_cold_call_takes_a_sandbox_that_frees_up_sooner() {
    for strategy in Strategy::ALL {
        let mut node = Node::new(config(strategy, 2, 9));
        let function = node.add(1, 0);
        let first = node.send(function);
        let second = node.call(function, 0);
        assert_eq!(node.all(State::Starting).len(), 1);
        node.wait(100);
        node.finish(first, true);
        assert_eq!(node.running(), [second]);
        assert_eq!(cold_start(&node), None);
    }
}

#[test]
fn fifty_cold_calls_on_two_cores_start_two_sandboxes() {
    let mut node = Node::new(config(Strategy::Fc, 2, 99));
    let function = node.add(1, 0);
    (0..50).for_each(|_| _ = node.call(function, 0));
    node.settle();
    for _ in 0..50 {
        node.finish(node.running()[0], true);
    }
    assert_eq!(node.starts(), 2);
}

#[test]
fn a_cancelled_calls_sandbox_serves_the_next_call() {
    let mut node = Node::new(config(Strategy::Fc, 2, 9));
    let function = node.add(1, 0);
    let impatient = node.call(function, 0);
    node.prepared(function, true);
    node.wait(1000);
    node.cancel(impatient);
    let next = node.call(function, 0);
    node.wait(2000);
    node.settle();
    assert_eq!((node.running(), node.starts()), (vec![next], 1));
    assert_eq!(cold_start(&node), Some(Duration::from_secs(2)));
}

#[test]
fn a_call_waits_for_a_warm_up_instead_of_starting_another_sandbox() {
    let mut node = Node::new(config(Strategy::Fc, 2, 9));
    let function = node.add(1, 1);
    node.prepared(function, true);
    let call = node.send(function);
    assert_eq!((node.running(), node.starts()), (vec![call], 1));
}

#[test]
fn fetching_an_image_holds_no_core() {
    let mut node = Node::new(config(Strategy::Fifo, 1, 9));
    let (warm, missing) = (node.add(1, 1), node.add(1, 0));
    node.settle();
    let [first, second, third] = [missing, warm, missing].map(|it| node.call(it, 0));
    assert_eq!(node.running(), [second]);
    node.prepared(missing, false);
    for call in [first, third] {
        assert_eq!(node.refusal(call), Some(Refusal::PrepareFailed(missing)));
    }
}

#[test]
fn a_function_that_cannot_start_fails_its_queue_at_once_and_is_tried_again_later() {
    let mut node = Node::new(config(Strategy::Fc, 1, 9));
    let function = node.add(1, 0);
    let calls = [(); 3].map(|()| node.call(function, 0));
    node.prepared(function, true);
    let sandbox = node.all(State::Starting)[0];
    node.lose(sandbox);
    let failed = Some(Refusal::StartFailed(sandbox));
    assert_eq!(calls.map(|it| node.refusal(it)), [failed; 3]);

    node.wait(1000);
    let call = node.send(function);
    assert_eq!(node.running(), [call]);
    assert_eq!(node.count(|it| matches!(it, Action::Prepare { .. })), 1);
}

#[test]
fn min_warm_backs_off_after_each_failure() {
    let mut node = Node::new(Config::default());
    let function = node.add(1, 3);
    assert!(node.scheduler.is_warming(function));
    for delay in [1000, 2000, 4000] {
        node.prepared(function, false);
        assert!(!node.scheduler.is_warming(function));
        node.wait(delay - 1);
        assert!(node.preparing.is_empty());
        node.wait(1);
    }
    node.settle();
    assert_eq!(node.scheduler.ready_sandboxes(function), 3);
}

#[test]
fn warm_ups_that_hang_block_no_call_and_delay_others_briefly() {
    let mut node = Node::new(config(Strategy::Fc, 1, 99));
    for _ in 0..3 {
        let function = node.add(1, 5);
        node.tell(|it, now| it.prewarm(now, function, 5));
        if node.preparing.contains(&function) {
            node.prepared(function, true);
        }
    }
    assert_eq!(node.starts(), 2);
    let function = node.add(1, 0);
    node.call(function, 0);
    node.prepared(function, true);
    assert_eq!(node.starts(), 3);
    node.wait(5000);
    assert_eq!(node.preparing.len(), 1);
}
