//! What holds whatever the nodes, the links and the calls are.

use std::time::Duration;

use corelane_model::Strategy as Order;
use corelane_scheduler::spill::{Load, Message, Mode, Offer};
use corelane_scheduler::{Config, Request};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::model::cluster::{Agent, Cluster, LONG, MEMORY, TIMES, config, ms};

const NODES: usize = 5;

#[derive(Clone, Debug)]
enum Event {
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

fn events() -> impl Strategy<Value = Vec<(usize, Event)>> {
    let lag = proptest::option::of(select(&[0, 30, 400, 5000]).prop_map(ms));
    let event = prop_oneof![
        12 => (0..TIMES.len()).prop_map(Event::Call),
        5 => select(&[0, 1, 20, 700, 4000]).prop_map(|it| Event::Wait(ms(it))),
        1 => select(&[Mode::Open, Mode::Closed, Mode::Leaving]).prop_map(Event::Mode),
        1 => lag.prop_map(Event::Lag),
        1 => select(&Order::ALL).prop_map(Event::Order),
        1 => (0..=NODES).prop_map(Event::Peers),
    ];
    // The first node gets the most, and the last is dead throughout.
    vec((select(&[0, 0, 0, 1, 2, 3]), event), 0..120)
}

fn play(configs: &[Config], delay: u64, events: &[(usize, Event)]) -> Cluster {
    let mut cluster = Cluster::new(configs);
    cluster.delay = Duration::from_micros(delay);
    cluster.agents[1].ids.remove(&LONG);
    cluster.agents[NODES - 1].lag = None;
    cluster.join();
    for (at, event) in events.iter().cloned() {
        let agent = &mut cluster.agents[at];
        match event {
            Event::Call(function) => _ = cluster.call(at, function),
            Event::Wait(time) => cluster.wait(time),
            Event::Mode(mode) => agent.spill.set_mode(mode),
            Event::Lag(lag) => agent.lag = lag,
            Event::Peers(count) => {
                (agent.spill).set_peers((0..count).filter(|&it| it != at).collect());
            }
            Event::Order(strategy) => {
                let config = Config {
                    strategy,
                    ..configs[at]
                };
                cluster.configure(at, config);
            }
        }
    }
    cluster.finish();
    cluster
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
        events in events(),
    ) {
        let mut cluster = play(&configs, delay, &events);
        for call in &cluster.calls {
            prop_assert_eq!(call.runs.len() + call.refusals, 1, "{:?}", call);
            prop_assert!(call.moves.len() <= 1 && call.moves != [NODES - 1], "{:?}", call);
            let home = call.moves.first().unwrap_or(&call.entry);
            prop_assert!(call.runs.iter().all(|run| run.0 == *home));
        }
        prop_assert!(cluster.messages() <= 100 * cluster.calls.len(), "{}", cluster.messages());
        for Agent { node, .. } in &mut cluster.agents {
            prop_assert_eq!(node.scheduler.queued_work(), Duration::ZERO);
            prop_assert_eq!(node.scheduler.busy_cores(), 0);
        }
    }

    #[test]
    fn the_same_seeds_give_the_same_moves(configs in configs(), events in events()) {
        prop_assert_eq!(play(&configs, 250, &events).calls, play(&configs, 250, &events).calls);
    }

    #[test]
    fn no_figures_from_a_peer_do_harm(
        order in select(&Order::ALL),
        waits in vec(extreme(), 0..40),
        offers in vec((0..4_usize, [extreme(), extreme(), extreme(), extreme()]), 0..50),
    ) {
        let mut cluster = Cluster::warm(order, 2, 1);
        cluster.call(0, LONG);
        let offer = |(function, [bytes, time, start, within]): (usize, [u64; 4])| Offer {
            function,
            request: Request { queued_bytes: bytes, payload_bytes: bytes, ..Request::default() },
            time: Duration::from_micros(time),
            start: Duration::from_micros(start),
            within: Duration::from_micros(within),
        };
        let offers = offers.into_iter().map(offer).collect();
        let message = Message { load: Load::from_micros(&waits), offers };
        let Agent { node, spill, ids, .. } = &mut cluster.agents[0];
        let resolve = |name: &usize| ids.get(name).copied();
        spill.handle_message(node.now, &mut node.scheduler, Some(1), &message, resolve);
        let call = cluster.call(0, LONG);
        cluster.finish();
        prop_assert!(cluster.outcome(call).1 <= TIMES[LONG]);
    }
}
