//! Rolling out and removing functions.

use corelane_model::Strategy;
use corelane_scheduler::*;

use crate::model::{Node, config};

#[test]
fn a_new_revision_inherits_the_queue_and_the_history() {
    let mut node = Node::new(config(Strategy::Sept, 1, 9));
    let [old, new, short] = [(); 3].map(|()| node.add(1, 0));
    node.serve(old, 900);
    node.serve(short, 10);
    let [running, moved] = [old, old].map(|it| node.send(it));
    node.replace(old, new);
    let [later, quick] = [new, short].map(|it| node.send(it));
    for (ending, next) in [(running, quick), (quick, moved), (moved, later)] {
        node.finish(ending, true);
        node.settle();
        assert_eq!(node.running(), [next]);
    }
    assert!(node.sandboxes.values().all(|it| it.function != old));
}

#[test]
fn a_removed_function_finishes_its_running_call_and_releases_everything() {
    let mut node = Node::new(config(Strategy::Fc, 1, 9));
    let function = node.add(1, 2);
    let [running, queued] = [function; 2].map(|it| node.send(it));
    node.tell(|it, now| it.remove_revision(now, function));
    let late = node.send(function);
    let removed = Some(Refusal::Removed);
    assert_eq!([queued, late].map(|it| node.refusal(it)), [removed; 2]);
    node.finish(running, true);
    node.settle();
    assert!(node.sandboxes.is_empty());
}

#[test]
fn a_prewarm_gets_through_when_every_core_and_all_memory_are_busy() {
    for strategy in Strategy::ALL {
        let mut node = Node::new(config(strategy, 2, 2));
        let (old, new) = (node.add(1, 0), node.add(2, 0));
        (0..20).for_each(|_| _ = node.send(old));
        node.tell(|it, now| it.prewarm(now, new, 5));
        node.settle();
        assert!(node.scheduler.is_warming(new));
        for call in node.running() {
            node.finish(call, true);
        }
        node.settle();
        assert!(!node.scheduler.is_warming(new));
        let started = |it: &Action| matches!(it, &Action::Start { revision: function, .. } if function == new);
        assert_eq!((node.count(started), node.running().len()), (1, 2));
    }
}

#[test]
fn a_rollout_in_a_full_pool_keeps_its_new_sandboxes() {
    for strategy in Strategy::ALL {
        let mut node = Node::new(config(strategy, 4, 4));
        let (old, new) = (node.add(1, 0), node.add(1, 0));
        (0..20).for_each(|_| _ = node.send(old));
        node.tell(|it, now| it.prewarm(now, new, 3));
        while node.scheduler.is_warming(new) {
            if !node.answer_one() {
                node.finish(node.running()[0], true);
            }
        }
        node.replace(old, new);
        assert_eq!(node.scheduler.ready_sandboxes(new), 3, "{strategy}");
    }
}

#[test]
fn prewarms_that_do_not_fit_together_still_end() {
    let mut node = Node::new(config(Strategy::Fc, 1, 4));
    let functions = [(); 2].map(|()| node.add(1, 0));
    for function in functions {
        node.tell(|it, now| it.prewarm(now, function, 4));
    }
    node.settle();
    assert!(functions.iter().all(|&it| !node.scheduler.is_warming(it)));
}

#[test]
fn a_failure_ends_a_prewarm() {
    let mut node = Node::new(Config::default());
    let function = node.add(1, 0);
    node.tell(|it, now| it.prewarm(now, function, 2));
    node.prepared(function, false);
    assert!(!node.scheduler.is_warming(function));
    node.wait(600_000);
    assert_eq!(node.log, [Action::Prepare { revision: function }]);
}
