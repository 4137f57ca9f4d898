//! The rules that make `Adaptive` a safe default, each against random loads.

use std::time::Duration;

use corelane_model::Strategy as Policy;
use corelane_scheduler::{Config, Refusal, RevisionId};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::model::{TICK, Work, World, adaptive, config};

pub(crate) fn works() -> impl Strategy<Value = Work> {
    let millis = || prop_oneof![Just(0), 5..50_u64, 50..3000_u64];
    (millis(), millis()).prop_map(|(wait, cpu)| Work(wait, cpu))
}

/// For each call: the gap before it, which of four functions it goes to, and its work.
pub(crate) fn loads() -> impl Strategy<Value = Vec<(u64, usize, Work)>> {
    vec((0..200_u64, 0..4_usize, works()), 1..30)
}

fn play(world: &mut World, load: &[(u64, usize, Work)]) {
    let functions = [0, 0, 0, 1].map(|tenant| world.add(tenant, true));
    for &(gap, function, work) in load {
        world.run(gap);
        world.send(functions[function], work);
    }
    world.drain();
}

/// Keeps more short calls coming than the cores can take, for one tick.
fn flood(world: &mut World, functions: &[RevisionId], millis: u64) {
    let waiting = world
        .node
        .waiting
        .values()
        .filter(|it| functions.contains(it));
    for _ in waiting.count()..4 * world.node.config.cores + 4 {
        let function = functions[world.node.records.len() % functions.len()];
        world.send(function, Work(0, millis));
    }
    world.run(TICK);
}

fn waiting_at_most(seconds: u64, cores: usize) -> Config {
    Config {
        max_wait: Duration::from_secs(seconds),
        ..adaptive(cores)
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, ..corelane_fuzz::seeded!() })]

    #[test]
    fn no_call_starves_under_endless_short_ones(
        cores in 1..4_usize,
        max_wait in 1..8_u64,
        short in 10..50_u64,
        long in 200..3000_u64,
        begins_first: bool,
    ) {
        let mut world = World::new(waiting_at_most(max_wait, cores));
        let [shorts, longs] = [short, long].map(|millis| world.known(0, Work(0, millis)));
        if !begins_first {
            flood(&mut world, &[shorts], short);
        }
        let call = world.send(longs, Work(0, long));
        while !world.is_over(call) {
            flood(&mut world, &[shorts], short);
        }
        prop_assert!(world.response(call) <= max_wait * 1000 + 2 * long);
    }

    #[test]
    fn a_paused_call_runs_at_least_once_a_second(cores in 1..3_usize, load in loads()) {
        let mut world = World::new(adaptive(cores));
        play(&mut world, &load);
        for record in world.node.records.values() {
            prop_assert!(record.end.is_some() && record.longest_pause < Duration::from_secs(1));
        }
    }

    /// Each tenant's turn pauses another's call, and a call that overruns is paused for the next.
    #[test]
    fn paused_calls_do_not_pile_up(
        cores in 1..3_usize,
        tenants in prop_oneof![Just(1), 2..100_u64],
        is_known: bool,
    ) {
        let mut world = World::new(adaptive(cores));
        let functions: Vec<_> = (0..100)
            .map(|index| match index % tenants {
                tenant if is_known => world.known(tenant, Work(0, 10)),
                tenant => world.add(tenant, true),
            })
            .collect();
        for function in functions {
            world.send(function, Work(0, 60_000));
        }
        let mut most = 0;
        for _ in 0..600 {
            world.run(100);
            most = most.max(world.node.paused().len() + world.node.running().len());
        }
        let bound = if tenants == 1 { 16 } else { 32 };
        prop_assert!(most > 8 * cores && most <= (bound + 2) * cores, "{most} had begun");
    }

    #[test]
    fn no_call_is_queued_and_paused_for_more_than_max_wait(max_wait in 1..4_u64, load in loads()) {
        let mut world = World::new(waiting_at_most(max_wait, 1));
        play(&mut world, &load);
        for record in world.node.records.values() {
            let waited = record.queued + record.paused;
            prop_assert!(waited <= Duration::from_secs(max_wait), "{waited:?}");
        }
    }

    #[test]
    fn a_call_that_is_not_pausable_is_never_paused(
        cores in 1..3_usize,
        short in 10..50_u64,
        works in vec(works(), 1..5),
    ) {
        let mut world = World::new(waiting_at_most(20, cores));
        let (shorts, fixed) = (world.known(0, Work(0, short)), world.add(0, false));
        let calls: Vec<_> = works.iter().map(|&work| world.send(fixed, work)).collect();
        for _ in 0..400 {
            flood(&mut world, &[shorts], short);
        }
        world.drain();
        for call in calls {
            prop_assert!(world.has_finished(call));
            prop_assert_eq!(world.node.records[&call].paused, Duration::ZERO);
        }
    }

    #[test]
    fn a_pool_full_of_paused_calls_does_not_deadlock(
        cores in 1..3_usize,
        pool in 1..5_u64,
        cold_start in 0..200_u64,
        load in loads(),
    ) {
        let config = config(Policy::Adaptive, cores, pool);
        let mut world = World::new(Config { max_wait: Duration::MAX, ..config });
        world.cold_start = cold_start;
        play(&mut world, &load);
        // Even one call at a time, each with a start of its own, would be over by then.
        let work = load.iter().map(|&(gap, _, Work(wait, cpu))| gap + wait + cpu + cold_start + 20);
        prop_assert!(world.node.now <= Duration::from_millis(work.sum()));
    }

    #[test]
    fn a_namespace_cannot_take_the_cores(
        cores in 1..4_usize,
        functions in 1..20_usize,
        short in 10..50_u64,
        long in 100..20_000_u64,
        pausable: bool,
    ) {
        let mut world = World::new(adaptive(cores));
        let greedy: Vec<_> = (0..functions).map(|_| world.add(1, pausable)).collect();
        let modest = world.known(2, Work(0, long));
        let calls: Vec<_> = (0..=cores as u64 * 20_000 / long.max(1000))
            .map(|_| world.send(modest, Work(0, long.max(1000))))
            .collect();
        for _ in 0..20_000 / TICK {
            flood(&mut world, &greedy, short);
        }
        let had: f64 = calls.iter().map(|&call| world.cpu(call)).sum();
        let share = had / (20_000 * cores) as f64;
        prop_assert!(share > 0.35 && (share < 0.65 || !pausable), "it had {share} of the cores");
    }

    #[test]
    fn a_namespace_cannot_take_the_queue(max_calls in 4..50_usize, functions in 1..10_usize) {
        let mut world = World::new(Config { max_calls, ..adaptive(1) });
        let greedy: Vec<_> = (0..functions).map(|_| world.known(1, Work(0, 50))).collect();
        let modest = world.known(2, Work(0, 50));
        let mut calls = Vec::new();
        for sent in 0..4 * max_calls {
            world.send(greedy[sent % functions], Work(0, 50));
            if sent > 2 * max_calls && calls.len() < max_calls / 2 {
                calls.push(world.send(modest, Work(0, 50)));
            }
            prop_assert!(world.node.waiting.len() <= max_calls);
        }
        for call in calls {
            prop_assert_ne!(world.node.refusal(call), Some(Refusal::QueueFull));
        }
    }

    #[test]
    fn a_namespace_cannot_take_the_pool(
        pool in 2..20_u64,
        functions in prop_oneof![Just(1), 2..40_usize],
        sleep in 100..1000_u64,
    ) {
        let mut world = World::new(config(Policy::Adaptive, 1, pool));
        world.cold_start = 50;
        let greedy: Vec<_> = (0..functions).map(|_| world.known(1, Work(sleep, 0))).collect();
        let modest = world.add(2, true);
        for &function in greedy.iter().cycle().take(50 * pool as usize) {
            world.send(function, Work(sleep, 0));
        }
        world.run(2000);
        // One call of the greedy ones may be waiting for memory already.
        let turns = functions.min(2) as u64;
        let first = world.send(modest, Work(0, 10));
        prop_assert!(world.response(first) <= turns * (sleep + 200));
        world.run(2000);
        prop_assert_eq!(world.node.scheduler.ready_sandboxes(modest), 1);
        let second = world.send(modest, Work(0, 10));
        prop_assert!(world.response(second) <= 10 + (turns - 1) * world.cold_start);
    }

    #[test]
    fn identical_calls_do_no_worse_than_under_fifo(
        cores in 1..4_usize,
        ticks in 1..600_u64,
        gaps in vec(0..100_u64, 1..40),
    ) {
        let total = |strategy| {
            let mut world = World::new(config(strategy, cores, 100));
            let function = world.add(0, true);
            for gap in &gaps {
                world.run(gap * TICK);
                world.send(function, Work(0, ticks * TICK));
            }
            world.drain();
            let records = world.node.records.values();
            records.filter_map(|it| Some(it.end? - it.arrival)).sum::<Duration>()
        };
        prop_assert!(total(Policy::Adaptive) <= total(Policy::Fifo));
    }
}
