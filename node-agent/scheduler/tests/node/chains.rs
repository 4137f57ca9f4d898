//! Parents that wait for children.

mod properties;

use std::time::Duration;

use corelane_model::Strategy;
use corelane_scheduler::*;

use crate::model::Step::{Collect, Send, Spin, Wait};
use crate::model::{Step, World, chain, config};

fn three(world: &mut World, change: impl Fn(&mut RevisionSpec)) -> [RevisionId; 3] {
    [(); 3].map(|()| world.add_with(&change))
}

/// Twice, so first to functions that have never been seen.
fn all_finish(world: &mut World, root: RevisionId, script: &[Step]) {
    for _ in 0..2 {
        let calls: Vec<_> = (0..20).map(|_| world.send(root, script)).collect();
        let (time, config) = (world.drain(), world.node.config);
        assert_eq!(world.node.refusals(), [], "{config:?}");
        assert!(calls.iter().all(|&it| world.has_finished(it)));
        assert!(time < 15_000, "{time} ms under {config:?}");
    }
}

fn each_node(test: impl Fn(Config)) {
    for strategy in Strategy::ALL {
        for cores in [1, 4] {
            test(config(strategy, cores, 1000));
        }
    }
}

#[test]
fn twenty_chains_finish_in_any_pool_that_holds_one() {
    each_node(|config| {
        for (memory_pool, pausable) in [
            (3, true),
            (4, true),
            (7, false),
            (1000, false),
            (1000, true),
        ] {
            let mut world = World::with_overheads(Config {
                memory_pool,
                ..config
            });
            let [a, b, c] = three(&mut world, |it| it.pausable = pausable);
            all_finish(&mut world, a, &chain(&[b, c], Spin(10)));
        }
    });
}

#[test]
fn they_finish_within_a_tenant_s_limits() {
    each_node(|config| {
        let mut world = World::with_overheads(Config {
            tenant_memory: 3,
            tenant_cores_percent: 1,
            ..config
        });
        let [a, b, c] = three(&mut world, |_| {});
        all_finish(&mut world, a, &chain(&[b, c], Spin(10)));
    });
}

#[test]
fn they_finish_at_max_sandboxes() {
    each_node(|config| {
        let mut world = World::with_overheads(config);
        let [a, b, c] = three(&mut world, |it| it.max_sandboxes = Some(1));
        all_finish(&mut world, a, &chain(&[b, c], Wait(10)));
        let recursive = world.add_with(|it| it.max_sandboxes = Some(3));
        all_finish(&mut world, recursive, &chain(&[recursive; 2], Wait(10)));
    });
}

#[test]
fn they_finish_in_concurrent_sandboxes() {
    each_node(|config| {
        let mut world = World::with_overheads(Config {
            memory_pool: 3,
            ..config
        });
        let [a, b, c] = three(&mut world, |it| it.concurrency = 4);
        all_finish(&mut world, a, &chain(&[b, c], Wait(10)));
        let recursive = world.add_with(|it| it.concurrency = 4);
        world.time(recursive, chain(&[recursive; 2], Wait(10)));
        all_finish(&mut world, recursive, &chain(&[recursive; 2], Wait(10)));
    });
}

#[test]
fn a_full_queue_takes_in_a_child_and_sheds_nobody_for_it() {
    each_node(|config| {
        let mut world = World::with_overheads(Config {
            max_calls: 20,
            memory_pool: 3,
            ..config
        });
        let [a, b, c] = three(&mut world, |_| {});
        let mut script = chain(&[b, c], Spin(10));
        script.insert(0, Wait(100));
        let first = world.send(a, &script);
        world.run(100);
        (0..25).for_each(|_| _ = world.send(a, &script));
        let shed = world.node.refusals();
        assert_eq!(shed.last(), Some(&Refusal::QueueFull));
        world.drain();
        assert!(world.has_finished(first));
        assert_eq!(world.node.refusals(), shed);
    });
}

#[test]
fn a_chain_that_could_never_fit_is_refused_at_once() {
    each_node(|config| {
        let cases = [
            (
                Config {
                    memory_pool: 2,
                    ..config
                },
                None,
                ChainLimit::MemoryPool,
            ),
            (
                Config {
                    tenant_memory: 2,
                    ..config
                },
                None,
                ChainLimit::TenantMemory,
            ),
            (config, Some(2), ChainLimit::MaxSandboxes),
        ];
        for (config, max_sandboxes, limit) in cases {
            let mut world = World::with_overheads(config);
            let a = world.add_with(|it| it.max_sandboxes = max_sandboxes);
            assert!(world.time(a, chain(&[a, a], Spin(10))) < 300);
            assert_eq!(world.node.refusals(), [Refusal::ChainTooLarge(limit)]);
        }
    });
}

#[test]
fn parents_that_fill_the_pool_unforeseen_lose_one_call_and_only_once() {
    let mut world = World::with_overheads(config(Strategy::Shared, 1, 4));
    let [a, b, _] = three(&mut world, |_| {});
    world.time(a, [Spin(5)]);
    for _ in 0..2 {
        (0..20).for_each(|_| _ = world.send(a, [Wait(100), Send(b, vec![Spin(5)]), Collect]));
        world.drain();
        assert_eq!(
            world.node.refusals(),
            [Refusal::ChainBlocked(ChainLimit::MemoryPool)]
        );
    }
}

#[test]
fn a_rollout_that_waits_for_a_parent_s_memory_does_not_block_its_child() {
    each_node(|config| {
        let mut world = World::with_overheads(Config {
            memory_pool: 3,
            ..config
        });
        let [a, b, _] = three(&mut world, |_| {});
        let large = world.add_with(|it| it.memory = 3);
        world.send(a, [Wait(200), Send(b, vec![Spin(5)]), Collect]);
        world.run(100);
        world.tell(|it, now| it.prewarm(now, large, 1));
        world.send(large, [Spin(5)]);
        let time = world.drain();
        assert!(time < 6000, "{time} ms under {config:?}");
        assert_eq!(world.node.refusals(), []);
    });
}

#[test]
fn a_warm_chain_on_one_core_loses_no_time() {
    for strategy in Strategy::ALL {
        let mut world = World::with_overheads(config(strategy, 1, 10));
        let [a, b, c] = three(&mut world, |_| {});
        let script = chain(&[b, c], Spin(5));
        world.time(a, &script);
        // Each of the five hops there and back may take a tick.
        assert!((0..10).all(|_| world.time(a, &script) <= 25), "{strategy}");
    }
}

#[test]
fn a_new_function_that_makes_no_calls_soon_has_the_whole_pool() {
    let mut world = World::with_overheads(config(Strategy::Shared, 1, 8));
    let a = world.add_with(|_| {});
    (0..8).for_each(|_| _ = world.send(a, [Wait(60_000)]));
    world.run(1000);
    assert_eq!(world.node.sandboxes_of(a), 4);
    world.run(1100);
    assert_eq!(world.node.sandboxes_of(a), 8);
}

#[test]
fn computing_beside_open_children_gains_no_cpu() {
    let endless = |step: &[Step]| -> Vec<Step> { (0..2000).flat_map(|_| step.to_vec()).collect() };
    for (tenant, child) in [
        (1, Wait(60_000)),
        (1, Wait(40)),
        (1, Spin(5)),
        (3, Spin(5)),
        (3, Spin(40)),
    ] {
        let mut world = World::with_overheads(config(Strategy::Adaptive, 1, 1000));
        let (cheat, honest) = (
            world.add_with(|it| it.tenant = 1),
            world.add_with(|it| it.tenant = 2),
        );
        let decoy = world.add_with(|it| (it.tenant, it.max_sandboxes) = (tenant, Some(8)));
        world.time(decoy, [Spin(5)]);
        let script = endless(&[Send(decoy, vec![child.clone()]), Spin(45)]);
        (0..4).for_each(|_| _ = world.send(cheat, &script));
        world.send(honest, [Spin(200_000)]);
        world.run(30_000);
        let [cheat, honest] = [cheat, honest].map(|it| world.cpu_of(it));
        assert!(
            cheat < honest * 1.15,
            "{cheat} ms to {honest} ms with {child:?}"
        );
    }
}

#[test]
fn a_deep_chain_is_forgotten_although_no_other_follows() {
    for (minutes, running) in [(10, 1), (20, 4)] {
        let mut world = World::with_overheads(config(Strategy::Fifo, 4, 4));
        let a = world.add_with(|_| {});
        world.time(a, chain(&[a, a, a], Wait(10)));
        world.node.now = Duration::from_secs(minutes * 60);
        (0..4).for_each(|_| _ = world.send(a, [Wait(10)]));
        assert_eq!(4 - world.node.waiting.len(), running, "{minutes} min");
    }
}

#[test]
fn a_rollout_in_a_pool_that_has_shrunk_does_not_block_a_child() {
    let mut world = World::with_overheads(config(Strategy::Shared, 1, 10));
    let [a, new] = [(); 2].map(|()| world.add_with(|it| it.memory = 2));
    let b = world.add_with(|_| {});
    let parent = world.send(a, [Wait(1000), Send(b, vec![Wait(10)]), Collect]);
    world.tell(|it, now| it.prewarm(now, new, 2));
    world.configure(config(Strategy::Shared, 1, 3));
    world.drain();
    assert!(world.has_finished(parent));
    assert_eq!(world.node.refusals(), []);
}
