//! What holds whatever the nodes, the links and the calls are.

use std::time::Duration;

use corelane_model::Strategy as Order;
use corelane_scheduler::spill::{Load, Message, Mode, Offer};
use corelane_scheduler::{Config, Request};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::spill::world::{LONG, MEMORY, TIMES, World, config, ms};

const NODES: usize = 5;

#[derive(Clone, Debug)]
enum Happening {
    Call(usize),
    Wait(Duration),
    Mode(Mode),
    Lag(Option<Duration>),
    Order(Order),
    Peers(usize),
}

fn configs() -> impl Strategy<Value = Vec<Config>> {
    let one = (
        select(&Order::ALL),
        1..4_usize,
        1..12_u64,
        0..30_usize,
        select(&[50, 100, 100]),
    );
    let one = one.prop_map(|(order, cores, sandboxes, max_calls, percent)| Config {
        memory_pool: sandboxes * MEMORY,
        max_calls,
        tenant_cores_percent: percent,
        tenant_queue_percent: percent,
        max_wait: ms(30_000),
        ..config(order, cores)
    });
    vec(one, NODES)
}

fn story() -> impl Strategy<Value = Vec<(usize, Happening)>> {
    let lag = proptest::option::of(select(&[0, 30, 400, 5000]).prop_map(ms));
    let happening = prop_oneof![
        12 => (0..TIMES.len()).prop_map(Happening::Call),
        5 => select(&[0, 1, 20, 700, 4000]).prop_map(|it| Happening::Wait(ms(it))),
        1 => select(&[Mode::Open, Mode::Closed, Mode::Leaving]).prop_map(Happening::Mode),
        1 => lag.prop_map(Happening::Lag),
        1 => select(&Order::ALL).prop_map(Happening::Order),
        1 => (0..=NODES).prop_map(Happening::Peers),
    ];
    // The first node gets the most, and the last is dead throughout.
    vec((select(&[0, 0, 0, 1, 2, 3]), happening), 0..120)
}

fn play(configs: &[Config], delay: u64, story: &[(usize, Happening)]) -> World {
    let mut world = World::new(configs);
    world.delay = Duration::from_micros(delay);
    world.nodes[1].ids.remove(&LONG);
    world.nodes[NODES - 1].lag = None;
    world.join();
    for (at, happening) in story.iter().cloned() {
        let node = &mut world.nodes[at];
        match happening {
            Happening::Call(function) => _ = world.call(at, function),
            Happening::Wait(time) => world.wait(time),
            Happening::Mode(mode) => node.spill.set_mode(mode),
            Happening::Lag(lag) => node.lag = lag,
            Happening::Peers(count) => {
                (node.spill).set_peers((0..count).filter(|&it| it != at).collect());
            }
            Happening::Order(strategy) => {
                let config = Config {
                    strategy,
                    ..configs[at]
                };
                node.scheduler.set_config(world.now, config);
                world.act(at);
            }
        }
    }
    world.finish();
    world
}

fn extreme() -> impl Strategy<Value = u64> {
    prop_oneof![Just(0), Just(u64::MAX), any::<u64>(), 0..10_000_000_u64]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, ..corelane_fuzz::seeded!() })]

    #[test]
    fn each_call_ends_once_and_moves_at_most_once(
        configs in configs(),
        delay in select(&[0, 250, 40_000]),
        story in story(),
    ) {
        let mut world = play(&configs, delay, &story);
        for call in &world.calls {
            prop_assert_eq!(call.runs.len() + call.refusals, 1, "{:?}", call);
            prop_assert!(call.moves.len() <= 1 && call.moves != [NODES - 1], "{:?}", call);
            let home = call.moves.first().unwrap_or(&call.entry);
            prop_assert!(call.runs.iter().all(|run| run.0 == *home));
        }
        prop_assert!(world.messages() <= 100 * world.calls.len(), "{}", world.messages());
        for node in &mut world.nodes {
            prop_assert_eq!(node.scheduler.queued_work(), Duration::ZERO);
            prop_assert_eq!(node.scheduler.busy_cores(), 0);
        }
    }

    #[test]
    fn the_same_seeds_give_the_same_moves(configs in configs(), story in story()) {
        prop_assert_eq!(play(&configs, 250, &story).calls, play(&configs, 250, &story).calls);
    }

    #[test]
    fn no_figures_from_a_peer_do_harm(
        order in select(&Order::ALL),
        waits in vec(extreme(), 0..40),
        offers in vec((0..4_usize, [extreme(), extreme(), extreme(), extreme()]), 0..50),
    ) {
        let mut world = World::warm(order, 2, 1);
        world.call(0, LONG);
        let offer = |(function, [bytes, time, start, within]): (usize, [u64; 4])| Offer {
            function,
            request: Request { queued_bytes: bytes, payload_bytes: bytes, ..Request::default() },
            time: Duration::from_micros(time),
            start: Duration::from_micros(start),
            within: Duration::from_micros(within),
        };
        let offers = offers.into_iter().map(offer).collect();
        let message = Message { load: Load::from_micros(&waits), offers };
        let node = &mut world.nodes[0];
        let resolve = |name: &usize| node.ids.get(name).copied();
        (node.spill).handle_message(world.now, &mut node.scheduler, Some(1), &message, resolve);
        let call = world.call(0, LONG);
        world.finish();
        prop_assert!(world.outcome(call).1 <= TIMES[LONG]);
    }
}
