//! `max_sandboxes` and `idle_timeout`.

use std::time::Duration;

use corelane_model::Strategy;

use crate::model::Step::{Spin, Wait};
use crate::model::{World, config};

#[test]
fn a_function_at_its_most_sandboxes_holds_up_no_other() {
    for strategy in Strategy::ALL {
        let mut world = World::with_overheads(config(strategy, 4, 100));
        let (limited, other) = (
            world.add_with(|it| it.max_sandboxes = Some(2)),
            world.add_with(|_| {}),
        );
        let calls: Vec<_> = (0..10).map(|_| world.send(limited, [Wait(1000)])).collect();
        assert!(world.time(other, [Spin(10)]) < 100, "{strategy}");
        assert!(world.drain() < 6200, "{strategy}");
        assert_eq!(world.node.sandboxes_of(limited), 2);
        assert!(
            calls
                .iter()
                .map(|it| world.node.records[it].end.unwrap())
                .is_sorted()
        );
    }
}

#[test]
fn it_takes_no_turn_out_of_order() {
    let mut world = World::with_overheads(config(Strategy::Fifo, 1, 100));
    let (limited, other) = (
        world.add_with(|it| it.max_sandboxes = Some(1)),
        world.add_with(|_| {}),
    );
    let calls = [limited, limited, other, limited, other].map(|it| world.send(it, [Spin(100)]));
    world.drain();
    assert!(
        calls
            .map(|it| world.node.records[&it].end.unwrap())
            .is_sorted()
    );
}

#[test]
fn a_lower_limit_stops_sandboxes_as_they_turn_idle() {
    for concurrency in [1, 2] {
        let mut world = World::with_overheads(config(Strategy::Shared, 1, 100));
        let a = world.add_with(|it| it.concurrency = concurrency);
        (0..12).for_each(|it| _ = world.send(a, [Wait(100 + it * 100)]));
        world.run(500);
        world.tell(|it, now| it.set_limits(now, a, Some(2), None));
        world.drain();
        world.run(10);
        assert_eq!(world.node.sandboxes_of(a), 2);
    }
}

#[test]
fn a_new_revision_adds_one_sandbox_and_then_gets_them_all() {
    let mut world = World::with_overheads(config(Strategy::Adaptive, 2, 100));
    let old = world.add_with(|it| (it.name, it.max_sandboxes, it.min_warm) = (7, Some(3), 3));
    let new = world.add_with(|it| (it.name, it.max_sandboxes) = (7, Some(3)));
    world.run(500);
    world.tell(|it, now| it.prewarm(now, new, 3));
    world.run(500);
    assert_eq!([old, new].map(|it| world.node.sandboxes_of(it)), [3, 1]);
    assert!(!world.node.scheduler.is_warming(new));
    world.tell(|it, now| it.replace_revision(now, old, new));
    world.tell(|it, now| it.set_min_warm(now, new, 3));
    world.run(500);
    assert_eq!([old, new].map(|it| world.node.sandboxes_of(it)), [0, 3]);
}

#[test]
fn idle_sandboxes_go_while_one_in_use_and_those_under_min_warm_stay() {
    for (min_warm, in_use, left) in [(0, 1, 0), (2, 2, 2)] {
        let mut world = World::with_overheads(config(Strategy::Shared, 1, 100));
        let idle_timeout = Some(Duration::from_secs(10));
        let a = world.add_with(|it| (it.idle_timeout, it.min_warm) = (idle_timeout, min_warm));
        (0..5).for_each(|_| _ = world.send(a, [Wait(1000)]));
        world.drain();
        for expected in [5, in_use] {
            world.run(4000);
            world.time(a, [Spin(5)]);
            world.run(4000);
            assert_eq!(world.node.sandboxes_of(a), expected);
        }
        world.run(6100);
        assert_eq!((world.node.sandboxes_of(a), world.node.starts()), (left, 5));
    }
}
