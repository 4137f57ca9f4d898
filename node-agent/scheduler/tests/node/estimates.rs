//! Handing what is known to another scheduler.

use corelane_model::Strategy;

use crate::model::{Node, config};

#[test]
fn a_new_scheduler_orders_its_first_calls_as_the_old_one_would() {
    for strategy in [Strategy::Sept, Strategy::Adaptive] {
        let mut old = Node::new(config(strategy, 1, 9));
        let mut new = Node::new(config(strategy, 1, 9));
        let [short, medium, long] = [10, 100, 900].map(|millis| {
            let (before, after) = (old.add(1, 0), new.add(1, 1));
            assert_eq!(old.scheduler.export_estimates(before), None);
            (0..40).for_each(|more| old.serve(before, millis + more % 3));
            let estimates = old.scheduler.export_estimates(before).unwrap();
            new.tell(|it, now| it.import_estimates(now, after, estimates.clone()));
            assert_eq!(new.scheduler.export_estimates(after), Some(estimates));
            after
        });
        new.settle();
        let [first, _, next] = [short, long, medium].map(|it| new.send(it));
        new.finish(first, true);
        assert_eq!(new.running(), [next], "{strategy}");
    }
}

#[test]
fn what_a_node_has_seen_itself_stays() {
    let mut node = Node::new(config(Strategy::Adaptive, 1, 9));
    let [own, other] = [10, 900].map(|millis| {
        let function = node.add(1, 0);
        node.serve(function, millis);
        function
    });
    let [before, imported] = [own, other].map(|it| node.scheduler.export_estimates(it).unwrap());
    node.tell(|it, now| it.import_estimates(now, own, imported));
    assert_eq!(node.scheduler.export_estimates(own), Some(before));
}
