//! Tenants share memory and rollouts with no limits set.

use std::time::Duration;

use corelane_model::Strategy as Policy;
use corelane_scheduler::{Action, CallKey, Config, RevisionId};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::model::{Node, State, TICK, Work, World, config};

/// It has cores to spare, so that under every strategy only memory keeps a call waiting.
fn node(strategy: Policy, pool: u64) -> Node {
    Node::new(Config {
        max_wait: Duration::MAX,
        ..config(strategy, 100, pool)
    })
}

/// Calls that do not end by themselves.
fn open(node: &mut Node, functions: &[RevisionId], count: u64) {
    for &function in functions.iter().cycle().take(count as usize) {
        node.send(function);
    }
}

fn calls_of(node: &Node, tenant: u64) -> Vec<(CallKey, RevisionId)> {
    let own = (node.sandboxes.values()).filter(|it| node.specs[&it.function].tenant == tenant);
    own.flat_map(|it| it.calls.iter().map(|&call| (call, it.function)))
        .collect()
}

fn in_use(node: &Node, tenant: u64) -> u64 {
    let calls = calls_of(node, tenant);
    calls.iter().map(|(_, it)| node.specs[it].memory).sum()
}

fn strategies() -> impl Strategy<Value = Policy> {
    prop_oneof![select(&Policy::ALL), Just(Policy::Adaptive)]
}

#[test]
fn a_tenant_alone_fills_a_small_pool_and_nearly_a_large_one() {
    for strategy in Policy::ALL {
        for (pool, most) in [(1, 1), (2, 2), (15, 15), (47, 45)] {
            let mut node = node(strategy, pool);
            let function = node.add_to(1, 1);
            open(&mut node, &[function], 60);
            assert_eq!(in_use(&node, 1), most, "{strategy}");
        }
    }
}

#[test]
fn sixty_streams_leave_room_for_other_functions_and_tenants() {
    let mut node = node(Policy::Adaptive, 47);
    let [streams, own, other] = [1, 1, 2].map(|tenant| node.add_to(tenant, 1));
    open(&mut node, &[streams], 60);
    assert_eq!(in_use(&node, 1), 42);
    open(&mut node, &[other], 3);
    assert_eq!(in_use(&node, 2), 3);
    for (call, _) in calls_of(&node, 2) {
        node.finish(call, true);
    }
    open(&mut node, &[own], 1);
    assert_eq!(in_use(&node, 1), 43);
}

#[test]
fn a_rollout_of_streams_leaves_room_too() {
    for strategy in Policy::ALL {
        let mut node = node(strategy, 47);
        let [old, new, other] = [1, 1, 2].map(|tenant| node.add_to(tenant, 1));
        open(&mut node, &[old], 60);
        node.tell(|it, now| it.prewarm(now, new, 42));
        node.settle();
        assert!(node.scheduler.ready_sandboxes(new) > 0 && !node.scheduler.is_warming(new));
        open(&mut node, &[other], 1);
        assert_eq!(in_use(&node, 2), 1, "{strategy}");
    }
}

/// One tenant has a stream of size 4 and makes a large call, in a pool of 12. Another's small calls
/// overlap without end. Gives the second in which the large call began, and how many small ones ran.
fn pass_a_large_call(strategy: Policy, size: u64) -> (Option<u64>, usize) {
    let mut node = Node::new(Config {
        max_wait: Duration::from_secs(60),
        ..config(strategy, 100, 12)
    });
    let [stream, large, small] = [(1, 4), (1, size), (2, 1)].map(|it| node.add_to(it.0, it.1));
    node.send(stream);
    let mut smalls = vec![node.send(small)];
    let call = node.send(large);
    let (mut began, mut served) = (None, 0);
    for second in 1..=50 {
        node.wait(1000);
        smalls.push(node.send(small));
        if node.running().contains(&smalls[0]) {
            node.finish(smalls.remove(0), true);
            node.settle();
            served += 1;
        }
        if node.running().contains(&call) {
            began = Some(second);
            node.finish(call, true);
            node.settle();
        }
    }
    (began, served)
}

#[test]
fn other_tenants_pass_a_large_call_until_it_is_overdue() {
    for strategy in Policy::ALL {
        assert_eq!(pass_a_large_call(strategy, 8), (Some(31), 50), "{strategy}");
    }
}

#[test]
fn they_go_on_passing_one_that_its_own_tenant_leaves_no_room_for() {
    for strategy in Policy::ALL {
        assert_eq!(pass_a_large_call(strategy, 9), (None, 50), "{strategy}");
    }
}

#[test]
fn functions_that_keep_failing_hold_up_no_first_verification() {
    let mut node = node(Policy::Adaptive, 99);
    let busy = node.add_to(1, 1);
    node.send(busy);
    node.configure(Config {
        cores: 2,
        ..node.config
    });
    let verify = |node: &mut Node, function| node.tell(|it, now| it.verify(now, function, 1));
    let fail_starts = |node: &mut Node| loop {
        if let Some(&sandbox) = node.all(State::Starting).first() {
            node.wait(1000);
            node.lose(sandbox);
        } else if !node.answer_one() {
            break;
        }
    };
    let broken: Vec<_> = (10..40).map(|tenant| node.add_to(tenant, 1)).collect();
    for &function in &broken {
        verify(&mut node, function);
        fail_starts(&mut node);
    }
    broken.iter().for_each(|&it| verify(&mut node, it));
    fail_starts(&mut node);
    let retries = |node: &Node| {
        broken
            .iter()
            .filter(|&&it| node.scheduler.is_verifying(it))
            .count()
    };
    assert!(retries(&node) > 8);

    let single = node.add_to(50, 1);
    verify(&mut node, single);
    node.settle();
    assert_eq!(node.scheduler.ready_sandboxes(single), 1);

    let bulk: Vec<_> = (0..20).map(|_| node.add_to(51, 1)).collect();
    let before = node.log.len();
    bulk.iter().for_each(|&it| verify(&mut node, it));
    for _ in 0..100 {
        node.settle();
        node.wait(1000);
    }
    let started = node.log[before..].iter().filter_map(|it| match it {
        Action::Start {
            revision: function, ..
        } => Some(function),
        _ => None,
    });
    // The last 8 are no bulk and take no slot, so a retry may start while their images come.
    assert!(started.take_while(|it| bulk.contains(it)).count() >= 20 - 8);
    assert!(bulk.iter().all(|&it| !node.scheduler.is_verifying(it)));
}

#[test]
fn tenants_take_turns_to_prewarm() {
    let mut node = Node::new(config(Policy::Adaptive, 1, 99));
    let mut functions: Vec<_> = (0..40).map(|_| node.add_to(1, 1)).collect();
    functions.push(node.add_to(2, 1));
    functions.iter().for_each(|&it| node.serve(it, 1));
    let before = node.starts();
    for &function in &functions {
        node.tell(|it, now| it.prewarm(now, function, 2));
    }
    while node.scheduler.is_warming(functions[40]) && node.memory_of(2) < 2 {
        node.ready(node.all(State::Starting)[0]);
    }
    assert_eq!(node.starts() - before, 3);
}

fn verify(world: &mut World, tenant: u64, count: usize) -> Vec<RevisionId> {
    let functions: Vec<_> = (0..count).map(|_| world.add(tenant, true)).collect();
    for &function in &functions {
        world.node.tell(|it, now| it.verify(now, function, 1));
    }
    functions
}

fn verifying(world: &World, functions: &[RevisionId]) -> usize {
    let is_verifying = |&&it: &&RevisionId| world.node.scheduler.is_verifying(it);
    functions.iter().filter(is_verifying).count()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, ..corelane_fuzz::seeded!() })]

    #[test]
    fn a_newcomer_finds_room_at_once(
        strategy in strategies(),
        pool in 16..60_u64,
        functions in 1..20_usize,
        is_deployed: bool,
        ends in prop::collection::vec(any::<Index>(), 0..20),
    ) {
        // A node with one tenant keeps less back.
        let pool = if is_deployed { pool } else { 2 * pool };
        let mut node = node(strategy, pool);
        let greedy: Vec<_> = (0..functions).map(|_| node.add_to(1, 1)).collect();
        let modest = is_deployed.then(|| node.add_to(2, 1));
        open(&mut node, &greedy, 90);
        for end in ends {
            node.finish(end.get(&calls_of(&node, 1)).0, true);
            node.settle();
            open(&mut node, &greedy, 1);
        }
        prop_assert!(in_use(&node, 1) >= (pool * 7 / 8).min(90));
        let modest = modest.unwrap_or_else(|| node.add_to(2, 1));
        open(&mut node, &[modest], 1);
        prop_assert_eq!(in_use(&node, 2), 1);
    }

    /// The first fills the pool. Then calls end in any order, and each is made again.
    #[test]
    fn tenants_that_want_more_end_up_with_equal_memory(
        strategy in strategies(),
        pool in 12..50_u64,
        sizes in prop::collection::vec(1..4_u64, 2..4),
        ends in prop::collection::vec(any::<Index>(), 200),
    ) {
        let mut node = node(strategy, pool);
        let tenants = 0..sizes.len() as u64;
        for (tenant, &size) in tenants.clone().zip(&sizes) {
            let function = node.add_to(tenant, size);
            open(&mut node, &[function], pool + 5);
        }
        for end in ends {
            let calls: Vec<_> = tenants.clone().flat_map(|it| calls_of(&node, it)).collect();
            let &(call, function) = end.get(&calls);
            node.finish(call, true);
            node.send(function);
        }
        let held: Vec<_> = tenants.map(|it| in_use(&node, it)).collect();
        let (least, most) = (held.iter().min().unwrap(), held.iter().max().unwrap());
        let largest = sizes.iter().max().unwrap();
        prop_assert!(most - least <= 2 * largest, "{held:?}");
        prop_assert!(held.iter().sum::<u64>() + pool / 8 + 2 * largest >= pool, "{held:?}");
    }

    #[test]
    fn verifications_in_bulk_spare_calls_and_other_tenants_and_all_end(
        strategy in strategies(),
        cold_start in 20..150_u64,
        spread: bool,
    ) {
        let mut world = World::new(config(strategy, 1, 47));
        world.cold_start = cold_start;
        let busy = world.known(1, Work(0, 5));
        let mass: Vec<_> = match spread {
            true => (0..100).flat_map(|it| verify(&mut world, 10 + it, 1)).collect(),
            false => verify(&mut world, 1, 100),
        };
        // Gives the part of the calls that met a start.
        let call_for = |world: &mut World, millis: u64| {
            let met = (0..millis / (2 * TICK)).filter(|_| {
                world.send(busy, Work(0, 5));
                world.run(2 * TICK);
                !world.node.all(State::Starting).is_empty()
            });
            (met.count() as u64 * 2 * TICK) as f64 / millis as f64
        };
        call_for(&mut world, 2000);
        let left = verifying(&world, &mass);
        prop_assert!(call_for(&mut world, 10_000) < 0.05);
        prop_assert!(verifying(&world, &mass) < left);

        if !spread {
            let single = verify(&mut world, 2, 1);
            call_for(&mut world, cold_start + 50);
            prop_assert_eq!(verifying(&world, &single), 0);
            let second = verify(&mut world, 3, 20);
            call_for(&mut world, 100 * cold_start + 2000);
            prop_assert!(verifying(&world, &second) < 12);
        }

        // With no calls, the rest go one after another.
        world.drain();
        world.node.wait(60_000);
        world.run(120 * (cold_start + 2 * TICK));
        prop_assert_eq!(verifying(&world, &mass), 0);
        let starts = |it: &Action| matches!(*it, Action::Start { revision: function, .. } if function == busy);
        prop_assert_eq!(world.node.count(starts), 1);
    }
}
