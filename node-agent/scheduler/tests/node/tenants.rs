//! A tenant's limits on cores and memory. The node checks the one on memory at each start.

use std::collections::BTreeSet;

use corelane_model::Strategy as Policy;
use corelane_scheduler::{Config, Placement, Refusal, RevisionSpec};
use proptest::prelude::*;
use proptest::sample::select;

use crate::model::{Node, State, TICK, Work, World, config};
use crate::safety::loads;

fn limited(strategy: Policy, cores: usize, percent: u8, memory: u64) -> Config {
    Config {
        tenant_cores_percent: percent,
        tenant_memory: memory,
        ..config(strategy, cores, 1000)
    }
}

/// Under `Shared`, each call counts as a core.
fn cores_of(node: &Node, tenant: u64) -> usize {
    let own = (node.sandboxes.values()).filter(|it| node.specs[&it.function].tenant == tenant);
    let (mut cores, mut unpinned) = (BTreeSet::new(), 0);
    for sandbox in own {
        match (sandbox.state, sandbox.placement) {
            (State::Running | State::Starting, Placement::Core(core)) => _ = cores.insert(core),
            (State::Running, Placement::Shared) => unpinned += 1,
            _ => {}
        }
    }
    cores.len() + unpinned
}

#[test]
fn a_tenant_at_a_limit_holds_up_no_other_and_keeps_its_order() {
    for strategy in Policy::ALL {
        for config in [limited(strategy, 2, 50, 99), limited(strategy, 2, 100, 1)] {
            let mut node = Node::new(config);
            let [greedy, modest] = [1, 2].map(|tenant| node.add_to(tenant, 1));
            let calls = [(); 4].map(|()| node.send(greedy));
            let other = node.send(modest);
            for call in calls {
                assert_eq!(node.running(), [call, other], "{strategy}");
                node.finish(call, true);
                node.settle();
            }
        }
    }
}

#[test]
fn a_tenant_at_its_memory_limit_evicts_only_its_own() {
    for strategy in Policy::ALL {
        let mut node = Node::new(limited(strategy, 1, 100, 3));
        let functions = [(2, 1), (1, 2), (1, 2)].map(|(tenant, size)| node.add_to(tenant, size));
        functions.into_iter().for_each(|it| node.serve(it, 1));
        assert_eq!(
            functions.map(|it| node.scheduler.ready_sandboxes(it)),
            [1, 0, 1]
        );

        let huge = node.add_to(1, 4);
        let call = node.send(huge);
        assert_eq!(node.refusal(call), Some(Refusal::TooLarge));
    }
}

#[test]
fn min_warm_stops_at_the_limit_and_goes_on_once_there_is_room() {
    let mut node = Node::new(limited(Policy::Fc, 1, 100, 3));
    let functions = [(1, 2), (1, 2), (2, 3)].map(|(tenant, min_warm)| {
        let function = node.add_spec(RevisionSpec {
            memory: 1,
            min_warm,
            tenant,
            ..RevisionSpec::default()
        });
        node.settle();
        function
    });
    assert_eq!(
        functions.map(|it| node.scheduler.ready_sandboxes(it)),
        [2, 1, 3]
    );
    assert!(!node.scheduler.is_warming(functions[1]));
    node.tell(|it, now| it.set_min_warm(now, functions[0], 0));
    node.settle();
    assert_eq!(
        functions.map(|it| node.scheduler.ready_sandboxes(it)),
        [1, 2, 3]
    );
}

#[test]
fn on_its_one_core_a_tenant_still_pauses_and_lends() {
    let mut world = World::new(limited(Policy::Adaptive, 2, 50, 99));
    let works = [Work(0, 10), Work(1000, 0), Work(0, 2000)];
    let [short, sleeper, long] = works.map(|work| world.known(0, work));
    world.send(long, works[2]);
    let sleeps = [(); 20].map(|()| world.send(sleeper, works[1]));
    let call = world.send(short, works[0]);
    assert_eq!((world.response(call), cores_of(&world.node, 0)), (10, 1));
    assert!(sleeps.into_iter().all(|call| world.response(call) == 1000));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..corelane_fuzz::seeded!() })]

    #[test]
    fn no_tenant_exceeds_its_limits_and_every_call_ends(
        strategy in prop_oneof![select(&Policy::ALL), Just(Policy::Adaptive)],
        cores in 1..5_usize,
        percent in 1..100_u8,
        memory in prop_oneof![Just(u64::MAX), 1..5_u64],
        cold_start in 0..200_u64,
        pausable: bool,
        load in loads(),
    ) {
        let mut world = World::new(limited(strategy, cores, percent, memory));
        world.cold_start = cold_start;
        let functions = [(0, pausable), (0, true), (0, true), (1, true)].map(|it| world.add(it.0, it.1));
        let most = (cores * usize::from(percent) / 100).max(1);
        let tick = |world: &mut World| {
            world.run(TICK);
            assert!([0, 1].iter().all(|&tenant| cores_of(&world.node, tenant) <= most));
        };
        for &(gap, function, work) in &load {
            (0..gap / TICK).for_each(|_| tick(&mut world));
            world.send(functions[function], work);
        }
        while world.unfinished() > 0 {
            tick(&mut world);
        }
        prop_assert!(world.node.records.values().all(|it| it.end.is_some()));
    }
}
