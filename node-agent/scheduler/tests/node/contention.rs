//! `Adaptive` on a core that other processes want too.

use crate::model::{LONG, SHORT, SLEEP, TICK, Work, World, adaptive};

fn beside(other_processes: usize) -> World {
    let mut world = World::new(adaptive(1));
    world.other_processes = other_processes;
    world
}

fn starts_for_a_burst(mut world: World) -> usize {
    let function = world.add(0, true);
    for _ in 0..60 {
        world.send(function, Work(0, 50));
    }
    world.drain();
    world.node.starts()
}

#[test]
fn working_calls_do_not_pass_for_waiting_ones() {
    for other_processes in [1, 2, 4, 9, 19] {
        let starts = starts_for_a_burst(beside(other_processes));
        assert!(starts <= 2, "{starts} beside {other_processes}");
    }
}

#[test]
fn few_do_even_if_their_delay_is_not_measured() {
    let mut world = beside(2);
    world.measures_delay = false;
    assert!(starts_for_a_burst(world) <= 4);
}

#[test]
fn a_short_call_still_pauses_a_long_one() {
    let mut world = beside(9);
    let [short, long] = [SHORT, LONG].map(|work| world.known(0, work));
    let paused = world.send(long, LONG);
    world.run(500);
    let call = world.send(short, SHORT);
    assert_eq!(world.node.paused(), [paused]);
    assert_eq!(world.response(call), 100);
}

#[test]
fn calls_that_mostly_wait_still_share_the_core_and_delay_each_other() {
    for other_processes in [0, 9] {
        let (mut world, work) = (beside(other_processes), Work(1000, 5));
        let function = world.known(0, work);
        for _ in 0..10 {
            (0..100).for_each(|_| _ = world.send(function, work));
            assert_eq!(world.node.running().len(), 100);
            world.drain();
        }
    }
}

#[test]
fn a_waiting_call_that_turns_to_the_cpu_is_noticed() {
    let mut world = beside(9);
    let [short, sleeper] = [SHORT, SLEEP].map(|work| world.known(0, work));
    let hog = world.send(sleeper, Work(200, 10_000));
    world.run(2500);
    world.send(short, SHORT);
    world.run(TICK);
    assert_eq!(world.node.paused(), [hog]);
}
