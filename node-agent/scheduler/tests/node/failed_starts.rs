//! Starts that fail or are stuck.

use corelane_model::Strategy as Policy;
use corelane_scheduler::{Action, Refusal, RevisionId, SandboxId};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::model::{Node, State, config};

/// Calls a function that has no idle sandbox, and leaves its start under way.
fn begin_start(node: &mut Node, function: RevisionId) -> SandboxId {
    let before = node.all(State::Starting);
    node.call(function, 0);
    if node.preparing.contains(&function) {
        node.prepared(function, true);
    }
    let mut starts = node.all(State::Starting).into_iter();
    starts.find(|it| !before.contains(it)).expect("no start")
}

fn assert_runs_at_once(node: &mut Node, function: RevisionId) {
    let call = node.call(function, 0);
    assert!(node.running().contains(&call), "{}", node.config.strategy);
    node.finish(call, true);
}

/// One core, and a function with an idle sandbox whose calls take too long to pass a start.
fn with_a_warm_function(strategy: Policy, pool: u64) -> (Node, RevisionId) {
    let mut node = Node::new(config(strategy, 1, pool));
    let warm = node.add(1, 0);
    node.serve(warm, 60_000);
    (node, warm)
}

#[test]
fn a_function_backs_off_for_up_to_30_s_and_then_recovers() {
    for strategy in Policy::ALL {
        let mut node = Node::new(config(strategy, 1, 9));
        let function = node.add(1, 0);
        for seconds in [1, 2, 4, 8, 16, 30, 30] {
            let sandbox = begin_start(&mut node, function);
            node.lose(sandbox);
            node.wait(seconds * 1000 - 1);
            let call = node.send(function);
            assert_eq!(node.refusal(call), Some(Refusal::StartFailed(sandbox)));
            node.wait(1);
        }
        let call = node.send(function);
        assert_eq!(node.running(), [call]);
    }
}

#[test]
fn a_new_policy_ends_a_back_off() {
    let mut node = Node::new(config(Policy::Fc, 1, 9));
    let function = node.add(1, 0);
    let sandbox = begin_start(&mut node, function);
    node.lose(sandbox);
    node.configure(node.config);
    let call = node.send(function);
    assert_eq!(node.running(), [call]);
}

#[test]
fn calls_wait_for_a_working_sandbox_while_their_function_backs_off() {
    for strategy in Policy::ALL {
        let mut node = Node::new(config(strategy, 2, 9));
        let function = node.add(1, 0);
        let first = node.send(function);
        let sandbox = begin_start(&mut node, function);
        node.lose(sandbox);
        let [second, third] = [(); 2].map(|()| node.send(function));
        for (ending, next) in [(first, second), (second, third)] {
            node.finish(ending, true);
            assert_eq!(
                (node.running(), node.starts()),
                (vec![next], 2),
                "{strategy}"
            );
        }
    }
}

#[test]
fn no_start_holds_a_core_while_one_is_stalled() {
    for strategy in Policy::ALL {
        let (mut node, warm) = with_a_warm_function(strategy, 9);
        let [first, second] = [(); 2].map(|()| node.add(1, 0));
        let sandbox = begin_start(&mut node, first);
        node.stall(sandbox);
        begin_start(&mut node, second);
        for function in [first, second] {
            node.call(function, 0);
        }
        assert_runs_at_once(&mut node, warm);
        assert_eq!(node.all(State::Starting).len(), 2);

        node.settle();
        for _ in 0..4 {
            node.finish(node.running()[0], true);
            node.settle();
        }
        assert!(node.waiting.is_empty());
    }
}

#[test]
fn a_stalled_stop_leaves_warm_sandboxes_their_memory_and_the_core() {
    for strategy in Policy::ALL {
        let mut node = Node::new(config(strategy, 1, 2));
        let [victim, warm, first, second] = [(); 4].map(|()| node.add(1, 0));
        node.serve(victim, 1);
        node.serve(warm, 600_000);
        node.call(first, 0);
        node.prepared(first, true);
        node.stall(node.all(State::Stopping)[0]);
        node.call(second, 0);
        node.prepared(second, true);
        assert_runs_at_once(&mut node, warm);

        node.settle();
        for _ in 0..2 {
            node.finish(node.running()[0], true);
            node.settle();
        }
        assert!(node.waiting.is_empty());
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..corelane_fuzz::seeded!() })]

    /// Each step is a call to the broken function, some time, and perhaps the end of its start.
    #[test]
    fn a_broken_function_starts_seldom_and_takes_no_core(
        strategy in select(&Policy::ALL),
        steps in vec((0..500_u64, any::<bool>()), 1..200),
    ) {
        let (mut node, warm) = with_a_warm_function(strategy, 9);
        let broken = node.add(1, 0);
        let sandbox = begin_start(&mut node, broken);
        node.lose(sandbox);
        let began = node.now;
        for (millis, crashes) in steps {
            node.call(broken, 0);
            node.wait(millis);
            assert_runs_at_once(&mut node, warm);
            let starts = node.all(State::Starting);
            prop_assert!(starts.len() <= 1);
            if let Some(&sandbox) = starts.first().filter(|_| crashes) {
                node.lose(sandbox);
                node.settle();
                prop_assert!(node.waiting.is_empty());
            }
        }
        let tries = node.count(|it| matches!(it, Action::Start { revision: function, .. } if *function == broken));
        prop_assert!(tries as u32 <= 2 + ((node.now - began).as_secs() + 1).ilog2());
    }
}
