//! Dead and slow peers, nodes that are leaving, and other pools.

use std::time::Duration;

use corelane_model::Strategy;
use corelane_scheduler::spill::Mode;

use crate::spill::world::{LONG, MEDIUM, SHORT, World, ms};

fn set_mode(world: &mut World, node: usize, mode: Mode) {
    world.nodes[node].spill.set_mode(mode);
}

#[test]
fn a_dead_or_slow_peer_costs_little_and_is_seldom_asked() {
    for lag in [None, Some(ms(1500))] {
        // Under `Shared` all that a call waits is the time for which it is held.
        let mut world = World::warm(Strategy::Shared, 2, 1);
        world.warm_up(0, 8);
        world.nodes[1].lag = lag;
        world.nodes[1].messages_in = 0;
        for _ in 0..600 {
            world.call(0, MEDIUM);
            world.wait(ms(100));
        }
        world.finish();
        let asked = world.nodes[1].messages_in;
        assert!(asked <= 10, "{asked}");
        for call in 0..600 {
            assert!(world.outcome(call) <= (0, ms(50)));
        }
    }
}

#[test]
fn a_peer_that_comes_back_is_used_again() {
    let mut world = World::warm(Strategy::Fifo, 2, 1);
    world.nodes[1].lag = None;
    (0..20).for_each(|_| _ = world.call(0, LONG));
    world.wait(ms(60_000));
    assert!(world.calls.iter().all(|call| call.moves.is_empty()));
    world.nodes[1].lag = Some(Duration::ZERO);
    world.wait(ms(20_000));
    assert!(world.calls.iter().any(|call| call.moves == [1]));
}

#[test]
fn a_live_peer_is_found_among_dead_ones() {
    let mut world = World::warm(Strategy::Fifo, 6, 1);
    (1..5).for_each(|node| world.nodes[node].lag = None);
    let [_, short] = [LONG, SHORT].map(|it| world.call(0, it));
    world.finish();
    let (node, waited) = world.outcome(short);
    assert!(node == 5 && waited < ms(300), "{node} {waited:?}");
}

#[test]
fn a_leaving_node_gives_away_queued_and_new_calls_even_to_a_busier_peer() {
    for lag in [0, 200] {
        let mut world = World::warm(Strategy::Fifo, 3, 1);
        set_mode(&mut world, 2, Mode::Closed);
        world.nodes[1].lag = Some(ms(lag));
        (0..3).for_each(|_| _ = world.call(1, LONG));
        let running = world.call(0, LONG);
        (0..40).for_each(|_| _ = world.call(0, MEDIUM));
        set_mode(&mut world, 0, Mode::Leaving);
        world.finish();
        world.call(0, SHORT);
        world.finish();
        assert_eq!(world.outcome(running).0, 0);
        assert!((running + 1..world.calls.len()).all(|call| world.outcome(call).0 == 1));
    }
}

#[test]
fn a_leaving_node_serves_what_no_peer_can_take() {
    let mut world = World::warm(Strategy::Adaptive, 4, 1);
    (0..2).for_each(|node| set_mode(&mut world, node, Mode::Leaving));
    world.nodes[2].lag = None;
    world.nodes[3].ids.remove(&SHORT);
    let [short, medium] = [SHORT, MEDIUM].map(|it| world.call(0, it));
    world.finish();
    assert_eq!([short, medium].map(|it| world.outcome(it).0), [0, 3]);
}

#[test]
fn a_call_reaches_the_only_node_that_serves_it() {
    let mut world = World::warm(Strategy::Adaptive, 8, 1);
    (0..7).for_each(|node| _ = world.nodes[node].ids.remove(&LONG));
    let calls = [0, 3, 6].map(|node| world.call(node, LONG));
    world.finish();
    assert_eq!(calls.map(|it| world.outcome(it).0), [7; 3]);

    set_mode(&mut world, 7, Mode::Closed);
    let unwanted = world.call(0, LONG);
    world.finish();
    assert_eq!(world.calls[unwanted].refusals, 1);
}
