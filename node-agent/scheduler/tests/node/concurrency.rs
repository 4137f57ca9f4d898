//! Many calls in one sandbox.

use corelane_model::Strategy;
use corelane_scheduler::*;

use crate::pools::model::State;
use crate::pools::world::Step::{Spin, Wait};
use crate::pools::world::{World, config};

fn node(strategy: Strategy, cores: usize, concurrency: usize) -> (World, RevisionId) {
    let mut world = World::new(config(strategy, cores, 1000));
    let function = world.add(|it| it.concurrency = concurrency);
    world.start_times.insert(function, 300);
    (world, function)
}

#[test]
fn two_hundred_waits_take_two_sandboxes() {
    for strategy in [Strategy::Adaptive, Strategy::Shared] {
        for cores in [1, 2, 16] {
            let (mut world, a) = node(strategy, cores, 100);
            for most in [1700, 1010] {
                (0..200).for_each(|_| _ = world.send(a, &[Wait(1000)]));
                assert!(world.drain() <= most, "{strategy} on {cores}");
                assert_eq!(world.model.starts, 2, "{strategy} on {cores}");
            }
        }
    }
}

#[test]
fn calls_that_wait_for_a_start_count_against_the_queue() {
    let (mut world, a) = node(Strategy::Adaptive, 1, 100);
    world.configure(Config {
        max_calls: 10,
        ..world.model.config
    });
    (0..20).for_each(|_| _ = world.send(a, &[Wait(1000)]));
    assert_eq!(world.refusals, [Refusal::QueueFull; 9]);
}

#[test]
fn a_sandbox_takes_only_so_many_payload_bytes() {
    let (mut world, a) = node(Strategy::Shared, 1, 100);
    world.tell(|it, now| it.set_limits(now, a, Some(1), None));
    world.send(a, &[Wait(1000)]);
    world.run(500);
    let request = Request {
        queued_bytes: 10 << 20,
        ..Request::default()
    };
    for _ in 0..5 {
        (world.scheduler).handle_arrival(std::time::Duration::ZERO, a, request);
    }
    assert_eq!(
        std::iter::from_fn(|| world.scheduler.poll_action()).count(),
        3
    );
}

#[test]
fn a_spoiled_sandbox_stops_after_its_last_call() {
    let (mut world, a) = node(Strategy::Adaptive, 1, 10);
    let [stuck, neighbour] = [Wait(60_000), Wait(2000)].map(|it| world.send(a, &[it]));
    world.run(500);
    let sandbox = world.model.sandbox_of(neighbour).unwrap();
    world.abort(stuck);
    assert!(world.time(a, &[Wait(10)]) < 1000);
    assert_eq!(world.model.sandbox_of(neighbour), Some(sandbox));
    world.drain();
    world.run(10);
    assert!(!world.model.sandboxes.contains_key(&sandbox));
}

#[test]
fn computing_calls_spread_over_free_cores() {
    let (mut world, a) = node(Strategy::Adaptive, 4, 100);
    let mut times = (0..6).map(|_| {
        (0..4).for_each(|_| _ = world.send(a, &[Spin(1000)]));
        world.drain()
    });
    assert!(times.any(|it| it <= 1010));
}

#[test]
fn a_short_call_pauses_a_sandbox_full_of_long_ones() {
    let (mut world, long) = node(Strategy::Adaptive, 1, 10);
    let short = world.add(|_| {});
    world.time(short, &[Spin(20)]);
    world.time(long, &[Spin(1000)]);
    (0..10).for_each(|_| _ = world.send(long, &[Spin(1000)]));
    world.run(500);
    let call = world.send(short, &[Spin(20)]);
    assert!(
        world
            .model
            .sandboxes
            .values()
            .any(|it| it.state == State::Paused && it.calls.len() == 10)
    );
    world.run(20);
    assert!(world.finished.contains_key(&call));
}

#[test]
fn a_sandbox_that_is_never_idle_serves_short_calls_beside_another_tenant_s_long_one() {
    let (mut world, a) = node(Strategy::Adaptive, 1, 100);
    let long = world.add(|it| it.tenant = 1);
    world.send(a, &[Wait(200_000)]);
    world.send(long, &[Spin(200_000)]);
    world.run(100_000);
    for _ in 0..100 {
        assert!(world.time(a, &[Spin(5)]) <= 15);
        world.run(50);
    }
    assert_eq!(world.model.count(a), 1);
}

#[test]
fn joining_gains_no_cpu() {
    let (mut world, cheat) = node(Strategy::Adaptive, 1, 50);
    let honest = world.add(|it| it.tenant = 1);
    (0..200).for_each(|_| _ = world.send(cheat, &[Wait(1000)]));
    world.drain();
    world.send(honest, &[Spin(200_000)]);
    for _ in 0..3000 {
        world.send(cheat, &[Spin(20)]);
        world.run(10);
    }
    let [cheat, honest] = [cheat, honest].map(|it| world.cpu[&it]);
    assert!(cheat < honest * 1.25, "{cheat} ms to {honest} ms");
}

#[test]
fn a_call_that_waits_for_a_stalled_start_takes_a_place_that_frees_up() {
    let (mut world, a) = node(Strategy::Shared, 1, 2);
    world.time(a, &[Wait(10)]);
    world.start_times.insert(a, 60_000);
    let [_, _, third] = [60_000, 100, 10].map(|it| world.send(a, &[Wait(it)]));
    let mut sandboxes = world.model.sandboxes.iter();
    let (&start, _) = sandboxes.find(|it| it.1.state == State::Starting).unwrap();
    world.tell(|it, now| it.handle_stalled(now, start));
    world.run(200);
    assert!(world.finished.contains_key(&third));
}

#[test]
fn a_stream_of_calls_does_not_keep_a_sandbox_from_being_paused() {
    let (mut world, a) = node(Strategy::Adaptive, 1, 100);
    let short = world.add(|_| {});
    world.time(short, &[Spin(20)]);
    world.time(a, &[Spin(50_000)]);
    world.tell(|it, now| it.set_limits(now, a, Some(1), None));
    let long = world.send(a, &[Spin(50_000)]);
    let sandbox = world.model.sandbox_of(long).unwrap();
    world.send(short, &[Spin(50_000)]);
    let mut paused = 0;
    // Each millisecond, which is finer than the world's ticks, a call joins or gives up.
    for _ in 0..3000 {
        world.now += 1;
        for sandbox in world.model.sandboxes.values_mut() {
            sandbox.cpu += f64::from(sandbox.state == State::Running);
        }
        let call = world.send(a, &[Spin(50_000)]);
        let is_running = world.model.sandbox_of(call).is_some();
        if is_running {
            world.model.get(sandbox).calls.remove(&call);
            world.tell(|it, now| it.handle_unrun(now, call, true));
        } else {
            world.abort(call);
        }
        world.tell(|it, now| it.handle_timeout(now));
        paused += u32::from(!is_running);
    }
    assert!(paused > 2800, "paused for {paused} ms");
}
