//! Starts that take half a minute, under `Adaptive`.

use corelane_model::Strategy;
use corelane_scheduler::*;

use crate::model::Step::{Spin, Wait};
use crate::model::{State, World, config};

fn slow(world: &mut World) -> RevisionId {
    let function = world.add_with(|_| {});
    world.start_times.insert(function, 30_000);
    function
}

fn starting(world: &World) -> usize {
    world.node.all(State::Starting).len()
}

#[test]
fn short_calls_pass_several_slow_starts_on_one_core() {
    for pausable in [true, false] {
        let mut world = World::with_overheads(config(Strategy::Adaptive, 1, 100));
        let short = world.add_with(|it| it.pausable = pausable);
        let slow = [(); 3].map(|()| slow(&mut world));
        world.time(short, [Spin(10)]);
        // The second time, the starts are known to be slow.
        for _ in 0..2 {
            let calls = slow.map(|it| world.send(it, [Wait(60_000)]));
            while calls.iter().any(|&it| world.node.sandbox_of(it).is_none()) {
                let time = world.time(short, [Spin(10)]);
                // No start shows that it is slow within its first three seconds.
                assert!(
                    time <= 80 || world.now() < 3400,
                    "{time} ms at {}",
                    world.now()
                );
                world.run(200);
            }
            calls.into_iter().for_each(|it| world.abort(it));
            world.run(10);
        }
    }
}

#[test]
fn a_function_s_warm_calls_pass_its_own_slow_start() {
    let mut world = World::with_overheads(config(Strategy::Adaptive, 1, 100));
    let a = slow(&mut world);
    world.time(a, [Spin(10)]);
    let holder = world.send(a, [Wait(200_000)]);
    world.send(a, [Wait(200_000)]);
    while starting(&world) == 0 {
        world.run(100);
    }
    assert!(world.node.sandbox_of(holder).is_some());
    for call in world.open_calls() {
        world.cut_short(call);
    }
    assert!(world.time(a, [Spin(10)]) <= 25);
    assert_eq!(starting(&world), 1);
}

#[test]
fn waiting_calls_still_share_a_core_with_a_slow_start() {
    let mut world = World::with_overheads(config(Strategy::Adaptive, 1, 100));
    let (waits, short, slow) = (
        world.add_with(|it| it.min_warm = 20),
        world.add_with(|_| {}),
        slow(&mut world),
    );
    world.time(slow, [Spin(5)]);
    world.time(waits, [Wait(500)]);
    world.time(short, [Spin(10)]);
    let call = world.send(slow, [Wait(1000)]);
    world.abort(call);
    world.run(10);
    world.send(slow, [Spin(5)]);
    world.time(short, [Spin(10)]);
    let calls: Vec<_> = (0..20).map(|_| world.send(waits, [Wait(500)])).collect();
    world.run(510);
    assert_eq!(starting(&world), 1);
    assert!(calls.iter().all(|&it| world.has_finished(it)));
}
