//! The memory pool.

use corelane_model::Strategy;
use corelane_scheduler::*;

use crate::model::{Node, State, config};

fn ready<const N: usize>(node: &Node, functions: [RevisionId; N]) -> [usize; N] {
    functions.map(|it| node.scheduler.ready_sandboxes(it))
}

#[test]
fn the_least_recently_used_goes_first_and_min_warm_last() {
    let mut node = Node::new(config(Strategy::Fc, 1, 3));
    let kept = node.add(1, 1);
    let [a, b, c, huge] = [1, 1, 1, 3].map(|memory| node.add(memory, 0));
    for function in [kept, a, b, a, c] {
        node.serve(function, 1);
    }
    assert_eq!(ready(&node, [kept, a, b, c]), [1, 1, 0, 1]);

    let call = node.send(huge);
    assert_eq!(ready(&node, [kept, huge]), [0, 1]);
    node.finish(call, true);
    node.settle();
    assert_eq!(ready(&node, [kept, huge]), [1, 0]);
}

#[test]
fn a_start_waits_until_its_victim_is_gone_without_blocking_other_cores() {
    let mut node = Node::new(config(Strategy::Fifo, 2, 2));
    let [victim, warm, cold] = [(); 3].map(|()| node.add(1, 0));
    node.serve(victim, 1);
    node.serve(warm, 1);
    node.call(cold, 0);
    node.prepared(cold, true);
    let call = node.call(warm, 0);
    assert_eq!((node.running(), node.starts()), (vec![call], 2));
    node.gone(node.all(State::Stopping)[0]);
    assert_eq!(node.starts(), 3);
}

#[test]
fn shared_waits_for_memory_in_arrival_order_and_evicts_nothing_in_vain() {
    let mut node = Node::new(config(Strategy::Shared, 1, 3));
    let (small, large) = (node.add(1, 0), node.add(3, 0));
    let [first, second, third, fourth] = [small, small, large, small].map(|it| node.send(it));
    node.finish(first, true);
    assert_eq!((node.running(), ready(&node, [small])), (vec![second], [2]));
    for (ending, next) in [(second, third), (third, fourth)] {
        node.finish(ending, true);
        node.settle();
        assert_eq!(node.running(), [next]);
    }
}

#[test]
fn a_function_larger_than_the_pool_is_refused_and_does_not_hold_up_readiness() {
    let mut node = Node::new(config(Strategy::Fc, 1, 2));
    let function = node.add(3, 1);
    let call = node.send(function);
    assert_eq!(node.refusal(call), Some(Refusal::TooLarge));
    assert!(!node.scheduler.is_warming(function));
}

#[test]
fn a_smaller_pool_evicts_idle_sandboxes_now_and_busy_ones_as_they_finish() {
    let mut node = Node::new(config(Strategy::Fc, 3, 3));
    let function = node.add(1, 0);
    let calls = [(); 3].map(|()| node.send(function));
    node.finish(calls[0], true);
    node.configure(config(Strategy::Fc, 3, 1));
    assert_eq!(ready(&node, [function]), [2]);
    node.finish(calls[1], true);
    node.finish(calls[2], true);
    assert_eq!(ready(&node, [function]), [1]);
}
