//! Many calls in one sandbox.

use corelane_model::Strategy;
use corelane_scheduler::*;

use crate::model::Step::{Spin, Wait};
use crate::model::{State, World, config};

fn node(strategy: Strategy, cores: usize, concurrency: usize) -> (World, RevisionId) {
    let mut world = World::with_overheads(config(strategy, cores, 1000));
    let function = world.add_with(|it| it.concurrency = concurrency);
    world.start_times.insert(function, 300);
    (world, function)
}

#[test]
fn two_hundred_waits_take_two_sandboxes() {
    for strategy in [Strategy::Adaptive, Strategy::Shared] {
        for cores in [1, 2, 16] {
            let (mut world, a) = node(strategy, cores, 100);
            for most in [1700, 1010] {
                (0..200).for_each(|_| _ = world.send(a, [Wait(1000)]));
                assert!(world.drain() <= most, "{strategy} on {cores}");
                assert_eq!(world.node.starts(), 2, "{strategy} on {cores}");
            }
        }
    }
}

#[test]
fn calls_that_wait_for_a_start_count_against_the_queue() {
    let (mut world, a) = node(Strategy::Adaptive, 1, 100);
    world.configure(Config {
        max_calls: 10,
        ..world.node.config
    });
    (0..20).for_each(|_| _ = world.send(a, [Wait(1000)]));
    assert_eq!(world.node.refusals(), [Refusal::QueueFull; 9]);
}

#[test]
fn a_sandbox_takes_only_so_many_payload_bytes() {
    let (mut world, a) = node(Strategy::Shared, 1, 100);
    world.tell(|it, now| it.set_limits(now, a, Some(1), None));
    world.send(a, [Wait(1000)]);
    world.run(500);
    let request = Request {
        queued_bytes: 10 << 20,
        ..Request::default()
    };
    for _ in 0..5 {
        (world.node.scheduler).handle_arrival(
            std::time::Duration::ZERO,
            Default::default(),
            a,
            request,
        );
    }
    assert_eq!(
        std::iter::from_fn(|| world.node.scheduler.poll_action()).count(),
        3
    );
}

#[test]
fn a_spoiled_sandbox_stops_after_its_last_call() {
    let (mut world, a) = node(Strategy::Adaptive, 1, 10);
    let [stuck, other] = [Wait(60_000), Wait(2000)].map(|it| world.send(a, [it]));
    world.run(500);
    let sandbox = world.node.sandbox_of(other).unwrap();
    world.abort(stuck);
    assert!(world.time(a, [Wait(10)]) < 1000);
    assert_eq!(world.node.sandbox_of(other), Some(sandbox));
    world.drain();
    world.run(10);
    assert!(!world.node.sandboxes.contains_key(&sandbox));
}

#[test]
fn computing_calls_spread_over_free_cores() {
    let (mut world, a) = node(Strategy::Adaptive, 4, 100);
    let mut times = (0..6).map(|_| {
        (0..4).for_each(|_| _ = world.send(a, [Spin(1000)]));
        world.drain()
    });
    assert!(times.any(|it| it <= 1010));
}

#[test]
fn a_short_call_pauses_a_sandbox_full_of_long_ones() {
    let (mut world, long) = node(Strategy::Adaptive, 1, 10);
    let short = world.add_with(|_| {});
    world.time(short, [Spin(20)]);
    world.time(long, [Spin(1000)]);
    (0..10).for_each(|_| _ = world.send(long, [Spin(1000)]));
    world.run(500);
    let call = world.send(short, [Spin(20)]);
    assert!(
        world
            .node
            .sandboxes
            .values()
            .any(|it| it.state == State::Paused && it.calls.len() == 10)
    );
    world.run(20);
    assert!(world.has_finished(call));
}

#[test]
fn a_sandbox_that_is_never_idle_serves_short_calls_beside_another_tenant_s_long_one() {
    let (mut world, a) = node(Strategy::Adaptive, 1, 100);
    let long = world.add_with(|it| it.tenant = 1);
    world.send(a, [Wait(200_000)]);
    world.send(long, [Spin(200_000)]);
    world.run(100_000);
    for _ in 0..100 {
        assert!(world.time(a, [Spin(5)]) <= 15);
        world.run(50);
    }
    assert_eq!(world.node.sandboxes_of(a), 1);
}

#[test]
fn joining_gains_no_cpu() {
    let (mut world, cheat) = node(Strategy::Adaptive, 1, 50);
    let honest = world.add_with(|it| it.tenant = 1);
    (0..200).for_each(|_| _ = world.send(cheat, [Wait(1000)]));
    world.drain();
    world.send(honest, [Spin(200_000)]);
    for _ in 0..3000 {
        world.send(cheat, [Spin(20)]);
        world.run(10);
    }
    let [cheat, honest] = [cheat, honest].map(|it| world.cpu_of(it));
    assert!(cheat < honest * 1.25, "{cheat} ms to {honest} ms");
}

#[test]
fn a_call_that_waits_for_a_stalled_start_joins_a_sandbox_that_has_room_again() {
    let (mut world, a) = node(Strategy::Shared, 1, 2);
    world.time(a, [Wait(10)]);
    world.start_times.insert(a, 60_000);
    let [_, _, third] = [60_000, 100, 10].map(|it| world.send(a, [Wait(it)]));
    let start = world.node.first(State::Starting).unwrap();
    world.tell(|it, now| it.handle_stalled(now, start));
    world.run(200);
    assert!(world.has_finished(third));
}

#[test]
fn a_stream_of_calls_does_not_keep_a_sandbox_from_being_paused() {
    let (mut world, a) = node(Strategy::Adaptive, 1, 100);
    let short = world.add_with(|_| {});
    world.time(short, [Spin(20)]);
    world.time(a, [Spin(50_000)]);
    world.tell(|it, now| it.set_limits(now, a, Some(1), None));
    let long = world.send(a, [Spin(50_000)]);
    let sandbox = world.node.sandbox_of(long).unwrap();
    world.send(short, [Spin(50_000)]);
    let mut paused = 0;
    // Each millisecond, which is finer than the usual tick, a call joins or gives up.
    for _ in 0..3000 {
        world.tick(1);
        let call = world.send(a, [Spin(50_000)]);
        let is_running = world.node.sandbox_of(call).is_some();
        if is_running {
            assert_eq!(world.node.sandbox_of(call), Some(sandbox));
            world.withdraw(call);
        } else {
            world.abort(call);
        }
        world.tell(|it, now| it.handle_timeout(now));
        paused += u32::from(!is_running);
    }
    assert!(paused > 2800, "paused for {paused} ms");
}
