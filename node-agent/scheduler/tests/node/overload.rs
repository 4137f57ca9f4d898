//! `Adaptive` when memory, cores or the time to wait run out.

use std::time::Duration;

use corelane_model::Strategy;
use corelane_scheduler::*;

use crate::model::{SHORT, TICK, Work, World, adaptive, config};

/// Keeps four calls of the function waiting.
fn top_up(world: &mut World, function: RevisionId, work: Work) -> Vec<CallKey> {
    let waiting = world.node.waiting.values().filter(|&&it| it == function);
    let missing = waiting.count()..4;
    missing.map(|_| world.send(function, work)).collect()
}

#[test]
fn a_call_that_waits_for_memory_holds_up_no_short_warm_call() {
    let mut world = World::new(config(Strategy::Adaptive, 3, 3));
    world.cold_start = 500;
    let (warm, long) = (Work(0, 400), Work(0, 5000));
    let [warms, longs] = [warm, long].map(|work| world.known(0, work));
    world.send(longs, long);
    let [large, small] = [3, 1].map(|memory| world.node.add(memory, 0));
    let largest = world.send(large, SHORT);
    // Together they make a start that ranks before the warm call.
    let behind = [(); 4].map(|()| world.send(small, SHORT));
    let call = world.send(warms, warm);
    assert_eq!(world.response(call), 400);
    assert_eq!(world.response(largest), 5510);
    assert!(behind.into_iter().all(|call| world.response(call) < 7000));
}

#[test]
fn an_older_call_that_cannot_run_does_not_leave_the_next_to_starve() {
    let mut world = World::new(Config {
        max_wait: Duration::from_secs(10),
        ..adaptive(1)
    });
    let long = Work(0, 200);
    let [shorts, longs] = [SHORT, long].map(|work| world.known(0, work));
    top_up(&mut world, shorts, SHORT);
    let absent = world.add(0, true);
    world.absent = Some(absent);
    world.send(absent, SHORT);
    let call = world.send(longs, long);
    while !world.is_over(call) {
        top_up(&mut world, shorts, SHORT);
        world.run(TICK);
    }
    assert!(world.response(call) < 6000);
}

#[test]
fn overdue_calls_come_out_of_their_namespaces_share() {
    let mut world = World::new(Config {
        max_wait: Duration::from_secs(60),
        ..adaptive(1)
    });
    let (short, long) = (Work(0, 50), Work(0, 200));
    let [greedy, modest] = [1, 2].map(|tenant| world.known(tenant, short));
    let longs = world.known(1, long);
    let overdue: Vec<_> = (0..200).map(|_| world.send(longs, long)).collect();
    let mut run = |millis: u64| {
        let mut calls = Vec::new();
        for _ in 0..millis / TICK {
            top_up(&mut world, greedy, short);
            calls.extend(top_up(&mut world, modest, short));
            world.run(TICK);
        }
        calls
    };
    run(30_000);
    let calls = run(28_000);
    let share = |calls: &[CallKey]| {
        let cpu = calls.iter().map(|&call| world.cpu(call));
        cpu.sum::<f64>() / 28_000.0
    };
    let shares = (share(&calls), share(&overdue));
    assert!(shares.0 > 0.44 && shares.1 > 0.2, "{shares:?}");
}

#[test]
fn a_core_takes_few_waiting_calls_that_could_not_be_paused() {
    let mut world = World::new(adaptive(2));
    let function = world.add(0, false);
    world.send(function, Work(1000, 0));
    world.drain();
    for _ in 0..40 {
        world.send(function, Work(200, 300));
    }
    assert_eq!(world.node.running().len(), 2 * 5);
    while world.unfinished() > 0 {
        world.run(TICK);
        assert!(world.node.running().len() <= 2 * 6);
    }
}

#[test]
fn a_namespace_with_many_paused_calls_pauses_more_only_for_brief_ones() {
    let mut world = World::new(adaptive(1));
    let brief = world.known(0, SHORT);
    let lengths = std::iter::successors(Some(150_u64), |millis| Some(millis * 3 / 2));
    let works = lengths.take(12).map(|millis| Work(0, millis));
    let known: Vec<_> = works.map(|work| (world.known(0, work), work)).collect();
    for &(function, work) in known.iter().rev() {
        world.send(function, work);
    }
    world.run(100);
    assert_eq!(world.node.paused().len(), 8);
    let call = world.send(brief, SHORT);
    assert_eq!(world.response(call), 10);
}

#[test]
fn a_namespace_with_all_the_paused_calls_that_it_may_have_leaves_room_for_brief_and_other_calls() {
    let mut world = World::new(adaptive(1));
    let medium = Work(0, 300);
    let (brief, other) = (world.known(1, Work(0, 50)), world.known(2, medium));
    for _ in 0..50 {
        let unseen = world.add(1, true);
        world.send(unseen, Work(0, 100_000));
    }
    world.run(20_000);
    assert_eq!(world.node.paused().len() + world.node.running().len(), 13);
    let calls = [world.send(brief, Work(0, 50)), world.send(other, medium)];
    assert!(calls.into_iter().all(|call| world.response(call) < 500));
}

#[test]
fn a_queue_that_turns_overdue_is_not_begun_and_paused_from_end_to_end() {
    let mut world = World::new(Config {
        max_wait: Duration::from_secs(12),
        ..adaptive(1)
    });
    let works = (0..20).map(|index| Work(0, 100 + 10 * index));
    let known: Vec<_> = works.map(|work| (world.known(0, work), work)).collect();
    for &(function, work) in known.iter().rev().cycle().take(600) {
        world.send(function, work);
    }
    let mut most = 0;
    while world.unfinished() > 0 {
        world.run(TICK);
        most = most.max(world.node.paused().len());
    }
    assert!(most <= 6, "{most} were paused");
}

#[test]
fn an_overdue_call_that_has_begun_does_not_stay_paused_behind_older_ones() {
    let mut world = World::new(Config {
        max_wait: Duration::MAX,
        ..adaptive(1)
    });
    let (medium, long) = (Work(0, 5000), Work(0, 10_000));
    let [shorts, mediums, longs] = [SHORT, medium, long].map(|work| world.known(0, work));
    let backlog = [(); 100].map(|()| world.send(longs, long));
    let call = world.send(mediums, medium);
    assert_eq!(world.node.running(), [call]);
    while !world.is_over(call) {
        top_up(&mut world, shorts, SHORT);
        world.run(TICK);
    }
    assert!(!world.is_over(backlog[3]));
}

#[test]
fn a_paused_call_goes_ahead_for_the_short_ones_that_need_its_sandbox() {
    let mut world = World::new(adaptive(1));
    world.cold_start = 5000;
    let (medium, long) = (Work(0, 200), Work(0, 2000));
    let (mediums, mixed) = (world.known(0, medium), world.known(0, SHORT));
    let large = Request {
        payload_bytes: 1 << 20,
        ..Request::default()
    };
    world.request(mixed, large, long);
    world.drain();
    world.request(mixed, large, long);
    top_up(&mut world, mediums, medium);
    let calls = [(); 50].map(|()| world.send(mixed, SHORT));
    while !world.is_over(calls[49]) {
        top_up(&mut world, mediums, medium);
        world.run(TICK);
    }
    assert!(world.response(calls[49]) < 4000);
}
