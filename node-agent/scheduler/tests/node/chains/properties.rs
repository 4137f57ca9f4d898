//! Random functions that call each other. The node checks every action on the way.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use corelane_model::Strategy as Policy;
use corelane_scheduler::{Config, Placement, Refusal, RevisionId, RevisionSpec};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::model::{State, Step, TICK, World};

const FUNCTIONS: usize = 4;

/// A call: its function, what it does first, its children, and what it does beside them.
#[derive(Clone, Debug)]
struct Tree(usize, Step, Vec<Tree>, Step);

impl Tree {
    fn script(&self, functions: &[RevisionId]) -> Vec<Step> {
        let sends = (self.2.iter()).map(|it| Step::Send(functions[it.0], it.script(functions)));
        let last = [self.3.clone(), Step::Collect];
        [self.1.clone()]
            .into_iter()
            .chain(sends)
            .chain(last)
            .collect()
    }
}

#[derive(Clone, Debug)]
enum Event {
    Burst(Tree, usize),
    Pass(u64),
    Abort(Index),
    Configure(Config),
    Limit(usize, Option<usize>),
    Prewarm(usize, usize),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        Just(Step::Wait(0)),
        (5..150_u64).prop_map(Step::Wait),
        (5..40_u64).prop_map(Step::Spin)
    ]
}

fn tree(fan: usize) -> impl Strategy<Value = Tree> {
    let leaf =
        (0..FUNCTIONS, step()).prop_map(|(it, step)| Tree(it, step, Vec::new(), Step::Wait(0)));
    leaf.prop_recursive(3, 8, 2, move |inner| {
        let children = prop::collection::vec(inner, 1..=fan);
        (0..FUNCTIONS, step(), children, step()).prop_map(|(a, b, c, d)| Tree(a, b, c, d))
    })
}

fn config() -> impl Strategy<Value = Config> {
    let strategy = prop_oneof![
        select(Policy::ALL.to_vec()),
        Just(Policy::Adaptive),
        Just(Policy::Shared)
    ];
    let limits = (select(vec![4, 6, 1000]), select(vec![1, 100]));
    (strategy, 1..4_usize, select(vec![3, 5, 8, 40]), limits).prop_map(
        |(strategy, cores, memory_pool, limits)| Config {
            tenant_memory: limits.0,
            tenant_cores_percent: limits.1,
            ..crate::model::config(strategy, cores, memory_pool)
        },
    )
}

fn specs() -> impl Strategy<Value = Vec<RevisionSpec>> {
    let limits = (
        prop::option::of(1..5_usize),
        prop::option::of(1..500_u64),
        0..2_usize,
    );
    let spec = (
        1..3_u64,
        0..2_u64,
        any::<bool>(),
        select(vec![1, 1, 3]),
        limits,
    );
    let spec = spec.prop_map(
        |(memory, tenant, pausable, concurrency, limits)| RevisionSpec {
            memory,
            tenant,
            pausable,
            concurrency,
            max_sandboxes: limits.0,
            idle_timeout: limits.1.map(Duration::from_millis),
            min_warm: limits.2,
            may_call: true,
            name: 0,
        },
    );
    prop::collection::vec(spec, FUNCTIONS)
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        4 => (tree(3), 1..6_usize).prop_map(|(tree, count)| Event::Burst(tree, count)),
        4 => (0..400_u64).prop_map(Event::Pass),
        2 => any::<Index>().prop_map(Event::Abort),
        1 => config().prop_map(Event::Configure),
        1 => (0..FUNCTIONS, prop::option::of(1..5_usize)).prop_map(|(a, b)| Event::Limit(a, b)),
        1 => (0..FUNCTIONS, 1..4_usize).prop_map(|(a, b)| Event::Prewarm(a, b)),
    ]
}

fn node(config: Config, specs: &[RevisionSpec]) -> (World, Vec<RevisionId>) {
    let mut world = World::with_overheads(config);
    let add = |spec: &RevisionSpec| {
        world.add_with(|it| {
            *it = RevisionSpec {
                name: it.name,
                ..*spec
            }
        })
    };
    let functions = specs.iter().map(add).collect();
    (world, functions)
}

fn is_about_chains(refusal: &Refusal) -> bool {
    matches!(
        refusal,
        Refusal::ChainTooLarge(_) | Refusal::ChainBlocked(_)
    )
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_time: 5000, ..corelane_fuzz::seeded!() })]

    /// The world fails a run that lasts nearly as long as `max_wait`.
    #[test]
    fn every_call_ends_whatever_happens(
        config in config(),
        specs in specs(),
        events in prop::collection::vec(event(), 1..16),
    ) {
        let (mut world, functions) = node(config, &specs);
        for event in events {
            let open = world.open_calls();
            match event {
                Event::Burst(tree, count) => {
                    (0..count).for_each(|_| _ = world.send(functions[tree.0], tree.script(&functions)));
                }
                Event::Pass(millis) => world.run(millis),
                Event::Abort(_) if open.is_empty() => {}
                Event::Abort(index) => world.abort(*index.get(&open)),
                Event::Configure(config) => world.configure(config),
                Event::Limit(index, most) => {
                    // A sandbox that is planned already may still start.
                    world.node.specs.entry(functions[index]).and_modify(|it| it.max_sandboxes = None);
                    world.tell(|it, now| it.set_limits(now, functions[index], most, None));
                }
                Event::Prewarm(index, count) => world.tell(|it, now| it.prewarm(now, functions[index], count)),
            }
        }
        world.drain();
        prop_assert!(world.node.refusals().iter().all(is_about_chains), "{:?}", world.node.refusals());
    }

    #[test]
    fn a_burst_of_a_chain_that_has_run_once_loses_no_call(
        config in config(),
        mut specs in specs(),
        tree in tree(3),
    ) {
        // Calls to itself in one sandbox make a chain look smaller than it is in a burst.
        specs.iter_mut().for_each(|it| it.concurrency = 1);
        let (mut world, functions) = node(config, &specs);
        let script = tree.script(&functions);
        world.time(functions[tree.0], &script);
        if world.node.refusals().is_empty() {
            (0..12).for_each(|_| _ = world.send(functions[tree.0], &script));
            world.drain();
            prop_assert_eq!(world.node.refusals(), []);
        }
    }

    #[test]
    fn under_the_five_policies_a_core_serves_one_chain(
        config in config(),
        strategy in select(vec![Policy::Fifo, Policy::Sept, Policy::Fc]),
        specs in specs(),
        trees in prop::collection::vec(tree(3), 1..8),
    ) {
        let (mut world, functions) = node(Config { strategy, ..config }, &specs);
        for tree in trees {
            world.send(functions[tree.0], tree.script(&functions));
        }
        while !world.open_calls().is_empty() {
            world.run(TICK);
            let mut chains = BTreeMap::<_, BTreeSet<_>>::new();
            for sandbox in world.node.sandboxes.values().filter(|it| it.state == State::Running) {
                let Placement::Core(core) = sandbox.placement else {
                    panic!("a call has no core");
                };
                chains.entry(core).or_default().extend(sandbox.calls.iter().map(|&it| world.root(it)));
            }
            prop_assert!(chains.values().all(|roots| roots.len() == 1));
        }
    }
}
