//! What `Adaptive` gains, by example.

use std::time::Duration;

use corelane_model::Strategy;
use corelane_scheduler::*;

use crate::model::{LONG, Node, SHORT, SLEEP, State, Work, World, adaptive, config};

fn on_route(route: u64) -> Request {
    Request {
        route,
        ..Request::default()
    }
}

#[test]
fn a_short_call_pauses_a_long_one_which_resumes_on_any_core() {
    let mut world = World::new(adaptive(2));
    let works = [Work(0, 100), Work(0, 500), LONG];
    let [short, medium, long] = works.map(|work| world.known(0, work));
    let paused = world.send(long, LONG);
    world.send(medium, works[1]);
    world.run(450);
    let call = world.send(short, works[0]);
    assert_eq!(world.node.paused(), [paused]);
    assert_eq!(world.response(call), 100);
    assert_eq!(world.response(paused), 2050);
}

#[test]
fn a_call_that_is_nearly_done_is_not_paused() {
    let mut world = World::new(adaptive(1));
    let [short, long] = [SHORT, LONG].map(|work| world.known(0, work));
    world.send(long, LONG);
    world.run(1990);
    let call = world.send(short, SHORT);
    assert_eq!((world.response(call), world.pauses()), (20, 0));
}

#[test]
fn a_warm_call_on_an_idle_node_takes_one_action_and_no_timer() {
    let mut node = Node::new(adaptive(2));
    let function = node.add(1, 0);
    node.serve(function, 0);
    let before = node.log.len();
    for _ in 0..10 {
        let call = node.call(function, 0);
        assert!(
            node.scheduler.poll_timeout() >= Some(node.now + Duration::from_millis(100))
                || node.scheduler.poll_timeout().is_none()
        );
        node.wait(1);
        node.finish_having_used(call, true, Some(Duration::from_micros(50).into()));
    }
    assert_eq!(node.log.len() - before, 10);
}

#[test]
fn hundreds_of_waiting_calls_share_a_core_with_a_working_one() {
    let mut world = World::new(adaptive(1));
    let [sleeper, long] = [SLEEP, LONG].map(|work| world.known(0, work));
    let working = world.send(long, LONG);
    let calls: Vec<_> = (0..300).map(|_| world.send(sleeper, SLEEP)).collect();
    assert!(calls.into_iter().all(|call| world.response(call) == 1000));
    assert_eq!(world.response(working), 2000);
}

#[test]
fn an_unseen_function_lends_its_core_during_its_first_call() {
    let mut world = World::new(adaptive(1));
    let sleeper = world.add(0, true);
    let calls: Vec<_> = (0..50).map(|_| world.send(sleeper, SLEEP)).collect();
    assert!(calls.into_iter().all(|call| world.response(call) < 1100));
}

#[test]
fn calls_that_turn_to_the_cpu_are_noticed_midway() {
    for count in [1, 3, 12, 40] {
        let mut world = World::new(adaptive(1));
        let [short, sleeper] = [SHORT, SLEEP].map(|work| world.known(0, work));
        for _ in 0..count {
            world.send(sleeper, Work(200, 10_000));
        }
        world.run(2500);
        let responses = [(); 9].map(|()| {
            let call = world.send(short, SHORT);
            world.response(call)
        });
        let quick = responses.iter().filter(|&&it| it <= 20).count();
        assert!(quick >= 5 && world.pauses() > 0, "{count}: {responses:?}");
        assert!(
            responses.iter().all(|&it| it <= 100),
            "{count}: {responses:?}"
        );
    }
}

#[test]
fn many_calls_that_turn_to_the_cpu_do_not_hide_in_their_own_delay() {
    let mut world = World::new(adaptive(1));
    let sleeper = world.known(0, SLEEP);
    for _ in 0..40 {
        world.send(sleeper, Work(200, 10_000));
    }
    world.run(2500);
    assert_eq!(world.node.running().len(), 1);
}

#[test]
fn calls_are_told_apart_by_route_and_size() {
    let request = |route, payload_bytes| Request {
        route,
        payload_bytes,
        queued_bytes: 0,
    };
    for (quick, slow) in [
        (request(1, 0), request(2, 0)),
        (request(1, 1000), request(1, 200_000)),
    ] {
        let mut world = World::new(adaptive(1));
        let function = world.add(0, true);
        for (request, work) in [(quick, SHORT), (slow, LONG)] {
            world.request(function, request, work);
            world.drain();
        }
        // Routes that come only once must not push out those that are in use.
        for route in 10..1000 {
            let request = [request(route, 0), quick, quick, quick][route as usize % 4];
            world.request(function, request, SHORT);
            world.drain();
        }
        for _ in 0..3 {
            world.request(function, slow, LONG);
        }
        world.run(200);
        let call = world.request(function, quick, SHORT);
        assert_eq!(world.response(call), 10);
    }
}

#[test]
fn a_call_that_overruns_loses_its_core() {
    let mut world = World::new(adaptive(1));
    let [short, medium] = [SHORT, Work(0, 100)].map(|work| world.known(0, work));
    world.send(short, LONG);
    let call = world.send(medium, Work(0, 100));
    assert!(world.response(call) < 400);
}

#[test]
fn a_burst_to_an_unseen_function_is_learned_and_blocks_no_short_call() {
    for routes in [1, 20] {
        let mut world = World::new(adaptive(2));
        let [short, long] = [SHORT, LONG].map(|work| world.known(0, work));
        let unseen = world.add(0, true);
        let behind = [(); 4].map(|()| world.send(long, LONG));
        let burst: Vec<_> = (0..20)
            .map(|index| world.request(unseen, on_route(index % routes), Work(0, 200)))
            .collect();
        for _ in 0..20 {
            world.run(40);
            let call = world.send(short, SHORT);
            assert!(world.response(call) <= 20);
        }
        assert!(burst.into_iter().all(|call| world.response(call) < 4000));
        assert!(!world.is_over(behind[3]));
        assert!(world.node.scheduler.ready_sandboxes(unseen) <= 3);
    }
}

#[test]
fn long_calls_to_an_unseen_function_do_not_all_begin_before_one_ends() {
    let mut world = World::new(adaptive(1));
    let unseen = world.add(0, true);
    let calls = [0, 1, 2, 3].map(|route| world.request(unseen, on_route(route), Work(0, 5000)));
    assert_eq!(world.response(calls[0]), 5000);
}

#[test]
fn one_slow_start_does_not_hold_back_an_unseen_function() {
    let mut world = World::new(adaptive(1));
    world.cold_start = 30_000;
    let long = world.known(0, LONG);
    world.cold_start = 100;
    world.send(long, LONG);
    let unseen = world.add(0, true);
    let call = world.send(unseen, SHORT);
    assert_eq!(world.response(call), 110);
}

#[test]
fn a_call_waits_for_a_sandbox_only_if_that_is_sooner_than_a_start() {
    for (millis, starts) in [(50, 1), (2000, 2)] {
        let mut world = World::new(adaptive(2));
        world.cold_start = 500;
        let function = world.known(0, Work(0, millis));
        let calls = [(); 2].map(|()| world.send(function, Work(0, millis)));
        assert_eq!(world.response(calls[1]), millis + millis.min(500));
        assert_eq!(world.node.starts(), starts);
    }
}

#[test]
fn calls_that_keep_waiting_for_a_sandbox_get_another() {
    let mut world = World::new(adaptive(2));
    world.cold_start = 500;
    let function = world.known(0, SHORT);
    for _ in 0..100 {
        world.send(function, SHORT);
        world.send(function, SHORT);
        world.drain();
    }
    assert_eq!(world.node.starts(), 2);
}

#[test]
fn the_sandbox_that_saves_least_for_its_memory_is_evicted() {
    // Of each pair, the first is used longer ago and still worth more.
    for (kept, evicted) in [((2, 2000), (2, 100)), ((1, 500), (3, 500))] {
        let mut world = World::new(config(Strategy::Adaptive, 1, 4));
        let functions = [kept, evicted, (1, 0)].map(|(memory, cold_start)| {
            let function = world.node.add(memory, 0);
            world.cold_start = cold_start;
            world.send(function, SHORT);
            world.drain();
            function
        });
        assert_eq!(
            functions.map(|it| world.node.scheduler.ready_sandboxes(it)),
            [1, 0, 1]
        );
    }
}

#[test]
fn a_start_that_hangs_blocks_no_short_call_and_in_the_end_no_long_one() {
    let mut world = World::new(adaptive(1));
    world.cold_start = 500;
    let [short, long] = [SHORT, LONG].map(|work| world.known(0, work));
    let broken = world.add(0, true);
    world.cold_start = u64::MAX;
    world.send(broken, SHORT);
    let calls = [world.send(short, SHORT), world.send(long, LONG)];
    assert_eq!(world.response(calls[0]), 10);
    assert!(world.response(calls[1]) < 8000);
    assert_eq!(world.node.all(State::Starting).len(), 1);
}

#[test]
fn a_change_of_strategy_resumes_paused_calls() {
    let mut world = World::new(adaptive(1));
    let [short, long] = [SHORT, LONG].map(|work| world.known(0, work));
    let calls = [world.send(long, LONG), world.send(short, SHORT)];
    assert_eq!(world.node.paused(), calls[..1]);
    world.node.configure(config(Strategy::Fc, 1, 10));
    assert_eq!(world.node.running().len(), 2);
    world.node.configure(adaptive(1));
    assert!(world.response(calls[1]) <= 20);
    assert!(world.response(calls[0]) <= 2020);
}
