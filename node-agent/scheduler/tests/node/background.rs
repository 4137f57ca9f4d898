//! Sandboxes that may be at work after a reply.

use corelane_model::Strategy;
use corelane_scheduler::*;

use crate::model::{Node, State, config};

/// Calls the function, and gives its sandbox, which is then idle.
fn answer(node: &mut Node, function: RevisionId) -> SandboxId {
    let call = node.call(function, 0);
    start_all(node);
    let sandbox = node.sandbox_of(call).expect("it has room");
    node.finish_having_used(call, true, None);
    sandbox
}

fn start_all(node: &mut Node) {
    while let Some(&function) = node.preparing.first() {
        node.prepared(function, true);
    }
    while let Some(sandbox) = node.first(State::Starting) {
        node.ready(sandbox);
    }
}

#[test]
fn it_is_evicted_after_those_that_are_not() {
    let mut node = Node::new(config(Strategy::Shared, 1, 2));
    let [a, b, c] = [(); 3].map(|()| node.add(1, 0));
    let working = answer(&mut node, a);
    node.scheduler.set_working(working, true);
    node.wait(1000);
    let idle = answer(&mut node, b);
    node.call(c, 0);
    start_all(&mut node);
    assert_eq!(node.first(State::Stopping), Some(idle));
}

#[test]
fn its_stop_is_hurried_for_a_call_and_not_for_a_warm_up() {
    let mut node = Node::new(config(Strategy::Adaptive, 1, 2));
    let [old, busy] = [(); 2].map(|()| node.add(1, 0));
    let delayed = [answer(&mut node, old)];
    answer(&mut node, busy);
    node.call(busy, 0);
    let warm = node.add(1, 1);
    start_all(&mut node);
    assert_eq!(node.sandboxes[&delayed[0]].state, State::Stopping);
    assert_eq!(node.scheduler.blocking_stops(&delayed), []);
    node.call(warm, 0);
    assert_eq!(node.scheduler.blocking_stops(&delayed), delayed);
}

#[test]
fn at_max_sandboxes_it_is_hurried_only_if_that_lets_another_start() {
    for most in [1, 2] {
        let mut node = Node::new(config(Strategy::Shared, 2, 10));
        let spec = RevisionSpec {
            max_sandboxes: Some(most),
            ..RevisionSpec::default()
        };
        let [old, new] = [(); 2].map(|()| node.add_spec(spec));
        let delayed = [answer(&mut node, old)];
        node.replace(old, new);
        answer(&mut node, new);
        node.call(new, 0);
        node.call(new, 0);
        assert_eq!(node.scheduler.blocking_stops(&delayed).len(), most - 1);
    }
}
