//! `Adaptive` when waiting calls turn to computing, and overshoot the bound on paused calls.

use corelane_scheduler::RevisionId;

use crate::model::{SHORT, SLEEP, Work, World, adaptive};

const TURNS: Work = Work(200, 60_000);
/// A call that seemed about to end keeps its core until its next review.
const LONGEST_RESPONSE: u64 = 100;

/// Leaves 40 of the function's calls for each core paused, or nearly.
fn overshoot(world: &mut World, sleepers: &[RevisionId]) {
    let each = 40 * world.node.config.cores;
    for &sleeper in sleepers {
        (0..each).for_each(|_| _ = world.send(sleeper, TURNS));
    }
    world.run(5000);
    assert_eq!(begun(world), each * sleepers.len());
}

fn begun(world: &World) -> usize {
    world.node.paused().len() + world.node.running().len()
}

#[test]
fn short_calls_stay_fast_in_every_namespace_while_more_such_calls_come() {
    for (cores, tenants, sleep) in [
        (1, 1, SLEEP),
        (2, 1, SLEEP),
        (1, 2, SLEEP),
        (1, 1, Work(50, 0)),
    ] {
        let mut world = World::new(adaptive(cores));
        let shorts = [0, 9].map(|tenant| world.known(tenant, SHORT));
        let sleepers: Vec<_> = (0..tenants).map(|it| world.known(it, sleep)).collect();
        overshoot(&mut world, &sleepers);
        let before = begun(&world);
        for short in shorts {
            let mut responses = [(); 20].map(|()| {
                world.send(sleepers[0], TURNS);
                world.run(135);
                let call = world.send(short, SHORT);
                world.response(call)
            });
            responses.sort_unstable();
            // They share the core with the paused calls' moments.
            assert!(responses[16] <= 30, "{responses:?}");
            assert!(responses[19] <= LONGEST_RESPONSE, "{responses:?}");
        }
        assert_eq!(begun(&world), before);
    }
}

#[test]
fn another_namespace_still_begins_calls_of_every_kind() {
    let mut world = World::new(adaptive(1));
    let (sleeper, medium) = (world.known(0, SLEEP), Work(0, 500));
    let others = [
        (world.known(1, medium), medium),
        (world.known(1, SLEEP), SLEEP),
        (world.add(1, true), medium),
    ];
    overshoot(&mut world, &[sleeper]);
    for (function, work) in others {
        let call = world.send(function, work);
        let response = world.response(call);
        assert!(response <= 1500, "{work:?} took {response} ms");
    }
}

#[test]
fn calls_that_only_seem_short_add_few_and_leave_room_for_another_namespace() {
    let mut world = World::new(adaptive(1));
    let sleepers = [0, 1].map(|tenant| world.known(tenant, SLEEP));
    let liars = [(); 50].map(|()| world.known(0, SHORT));
    let short = world.known(2, SHORT);
    overshoot(&mut world, &sleepers);
    for liar in liars {
        world.send(liar, Work(0, 60_000));
        world.run(200);
    }
    assert_eq!(begun(&world), 80 + 4);
    let call = world.send(short, SHORT);
    assert!(world.response(call) <= LONGEST_RESPONSE);
}
