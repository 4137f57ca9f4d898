//! Random events in any order. The node checks each action as it comes: no call is answered
//! twice, no core is given twice, and neither the pool nor a tenant's part of it is exceeded.

use std::time::Duration;

use corelane_model::Strategy as Policy;
use corelane_scheduler::{Action, Config, RevisionId, RevisionSpec, Usage};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngAlgorithm;

use crate::model::{Node, State, config};

#[derive(Clone, Debug)]
enum Event {
    Add(RevisionSpec),
    Pausable(Index, bool),
    Cpu(Index, u64),
    Replace(Index, Index),
    Remove(Index),
    MinWarm(Index, usize),
    Prewarm(Index, usize),
    Verify(Index),
    Configure(Config),
    Call(Index, u64),
    Cancel(Index),
    Finish(Index, bool),
    Withdraw(Index, bool),
    Prepared(Index, bool),
    Ready(Index),
    Lose(Index, State),
    Stall(Index, State),
    Gone(Index),
    Import(Index, Index),
    Repeat(Index),
    Wait(u64),
}

fn configs() -> impl Strategy<Value = Config> {
    let strategy = prop_oneof![select(&Policy::ALL), Just(Policy::Adaptive)];
    let node = (strategy, 1..5_usize, 1..16_u64);
    let limits = (0..30_usize, 0..200_u64, 0..20_u64, 0..4_usize);
    let percent = || prop_oneof![Just(100), 1..100_u8];
    let tenant = (prop_oneof![Just(u64::MAX), 1..12_u64], percent(), percent());
    (node, limits, tenant).prop_map(|((strategy, cores, pool), limits, tenant)| Config {
        tenant_memory: tenant.0,
        tenant_queue_percent: tenant.1,
        tenant_cores_percent: tenant.2,
        max_calls: limits.0,
        max_bytes: limits.1,
        max_wait: Duration::from_secs(limits.2),
        history_size: limits.3,
        ..config(strategy, cores, pool)
    })
}

fn specs() -> impl Strategy<Value = RevisionSpec> {
    let fields = (
        1..6_u64,
        0..3_usize,
        0..3_u64,
        proptest::bool::weighted(0.8),
    );
    fields.prop_map(|(memory, min_warm, tenant, pausable)| RevisionSpec {
        memory,
        min_warm,
        tenant,
        pausable,
        ..RevisionSpec::default()
    })
}

fn events() -> impl Strategy<Value = Event> {
    let pick = any::<Index>;
    let mostly = || proptest::bool::weighted(0.85);
    let losable = select(&[State::Starting, State::Idle, State::Frozen]);
    prop_oneof![
        3 => specs().prop_map(Event::Add),
        1 => (pick(), any::<bool>()).prop_map(|(at, it)| Event::Pausable(at, it)),
        8 => (pick(), prop_oneof![0..3_u64, 0..3000_u64]).prop_map(|(at, millis)| Event::Cpu(at, millis)),
        1 => (pick(), pick()).prop_map(|(old, new)| Event::Replace(old, new)),
        1 => pick().prop_map(Event::Remove),
        1 => (pick(), 0..4_usize).prop_map(|(at, n)| Event::MinWarm(at, n)),
        2 => (pick(), 0..4_usize).prop_map(|(at, n)| Event::Prewarm(at, n)),
        3 => pick().prop_map(Event::Verify),
        2 => configs().prop_map(Event::Configure),
        25 => (pick(), 0..20_u64).prop_map(|(at, bytes)| Event::Call(at, bytes)),
        3 => pick().prop_map(Event::Cancel),
        15 => (pick(), mostly()).prop_map(|(at, ok)| Event::Finish(at, ok)),
        2 => (pick(), mostly()).prop_map(|(at, ok)| Event::Withdraw(at, ok)),
        10 => (pick(), mostly()).prop_map(|(at, ok)| Event::Prepared(at, ok)),
        12 => pick().prop_map(Event::Ready),
        4 => (pick(), losable).prop_map(|(at, state)| Event::Lose(at, state)),
        2 => (pick(), select(&[State::Starting, State::Stopping])).prop_map(|(at, state)| Event::Stall(at, state)),
        10 => pick().prop_map(Event::Gone),
        1 => (pick(), pick()).prop_map(|(from, to)| Event::Import(from, to)),
        3 => pick().prop_map(Event::Repeat),
        8 => (0..1500_u64).prop_map(Event::Wait),
    ]
}

fn choose<T: Copy>(at: Index, from: impl IntoIterator<Item = T>) -> Option<T> {
    let items: Vec<T> = from.into_iter().collect();
    (!items.is_empty()).then(|| *at.get(&items))
}

/// Gives `None` if there is nothing for the event to happen to.
fn apply(node: &mut Node, active: &mut Vec<RevisionId>, event: Event) -> Option<()> {
    let known = |at| choose(at, node.specs.keys().copied());
    match event {
        Event::Add(spec) => active.push(node.add_spec(spec)),
        Event::Pausable(at, pausable) => {
            let function = known(at)?;
            node.specs.get_mut(&function)?.pausable = pausable;
            node.tell(|it, now| it.set_pausable(now, function, pausable));
        }
        Event::Cpu(at, millis) => {
            let sandbox = choose(at, node.sandboxes.keys().copied())?;
            let [cpu, delay] = [millis, millis % 7 * 20].map(Duration::from_millis);
            node.tell(|it, now| it.handle_cpu(now, sandbox, Usage { cpu, delay }));
        }
        Event::Replace(old, new) => {
            let (old, new) = (choose(old, active.clone())?, choose(new, active.clone())?);
            active.retain(|&it| it != old || it == new);
            node.replace(old, new);
        }
        Event::Remove(at) => {
            let function = known(at)?;
            active.retain(|&it| it != function);
            node.tell(|it, now| it.remove_revision(now, function));
        }
        Event::MinWarm(at, n) => {
            let function = known(at)?;
            node.specs.get_mut(&function)?.min_warm = n;
            node.tell(|it, now| it.set_min_warm(now, function, n));
        }
        Event::Prewarm(at, n) => {
            let function = known(at)?;
            node.tell(|it, now| it.prewarm(now, function, n));
        }
        Event::Verify(at) => {
            let function = known(at)?;
            node.tell(|it, now| it.verify(now, function, 1));
        }
        Event::Configure(config) => node.configure(config),
        Event::Call(at, bytes) => _ = node.call(known(at)?, bytes),
        Event::Cancel(at) => node.cancel(choose(at, node.waiting.keys().copied())?),
        Event::Finish(at, ok) => {
            node.finish(choose(at, [node.running(), node.paused()].concat())?, ok)
        }
        Event::Withdraw(at, ok) => {
            node.withdraw(choose(at, [node.running(), node.paused()].concat())?, ok)
        }
        Event::Prepared(at, ok) => node.prepared(choose(at, node.preparing.clone())?, ok),
        Event::Ready(at) => node.ready(choose(at, node.all(State::Starting))?),
        Event::Lose(at, state) => node.lose(choose(at, node.all(state))?),
        Event::Stall(at, state) => node.stall(choose(at, node.all(state))?),
        Event::Import(from, to) => {
            let (estimates, to) = (node.scheduler.export_estimates(known(from)?)?, known(to)?);
            node.tell(|it, now| it.import_estimates(now, to, estimates));
        }
        Event::Gone(at) => node.gone(choose(at, node.all(State::Stopping))?),
        Event::Repeat(at) => repeat(node, choose(at, node.log.iter().copied())?),
        Event::Wait(millis) => node.wait(millis),
    }
    Some(())
}

/// Reports on something that is over, which must change nothing.
fn repeat(node: &mut Node, action: Action) {
    let before = node.log.len();
    match action {
        Action::Run { call, sandbox, .. }
            if [node.running(), node.paused()].concat().contains(&call) =>
        {
            node.tell(|it, now| it.handle_cancel(now, call));
            node.tell(|it, now| it.handle_lost(now, sandbox));
        }
        Action::Run { call, .. } | Action::Refuse { call, .. } => {
            node.tell(|it, now| it.handle_cancel(now, call));
            node.tell(|it, now| it.handle_finish(now, call, false, None));
        }
        Action::Stop { sandbox } => {
            node.tell(|it, now| it.handle_ready(now, sandbox));
            node.tell(|it, now| it.handle_lost(now, sandbox));
        }
        _ => {}
    }
    assert_eq!(node.log.len(), before);
}

fn finish_everything(node: &mut Node) {
    node.settle();
    while let Some(&call) = node.running().first() {
        node.finish(call, true);
        node.settle();
    }
}

proptest! {
    // Each event seeds a dozen generators, and an unoptimized ChaCha took longer than the test.
    #![proptest_config(ProptestConfig { rng_algorithm: RngAlgorithm::XorShift, ..corelane_fuzz::seeded!() })]

    #[test]
    fn every_call_is_answered_and_nothing_leaks(
        first in configs(),
        last in select(&[Policy::Fifo, Policy::Adaptive]),
        events in proptest::collection::vec(events(), 0..400),
    ) {
        let mut node = Node::new(first);
        let mut active = vec![node.add(1, 0)];
        for event in events {
            apply(&mut node, &mut active, event);
        }

        // No time passes, so `max_wait` cannot hide a call that is stuck.
        finish_everything(&mut node);
        prop_assert!(node.waiting.is_empty() && node.paused().is_empty());

        node.wait(600_000);
        node.settle();
        prop_assert!(node.memory() <= node.config.memory_pool);
        let wanted = active.iter().map(|it| node.specs[it].memory * node.specs[it].min_warm as u64);
        let all_fit = wanted.sum::<u64>() <= node.config.memory_pool;
        let fits = |tenant| {
            let specs = active.iter().map(|it| node.specs[it]).filter(|it| it.tenant == tenant);
            specs.map(|it| it.memory * it.min_warm as u64).sum::<u64>() <= node.config.tenant_memory
        };
        for function in &active {
            prop_assert!(!node.scheduler.is_warming(*function));
            let ready = node.scheduler.ready_sandboxes(*function);
            let spec = node.specs[function];
            prop_assert!(!(all_fit && fits(spec.tenant)) || ready >= spec.min_warm);
            prop_assert!(node.memory_of(spec.tenant) <= node.config.tenant_memory);
        }

        for function in active {
            node.tell(|it, now| it.remove_revision(now, function));
        }
        node.settle();
        prop_assert!(node.sandboxes.is_empty());
        prop_assert_eq!(node.scheduler.poll_timeout(), None);

        node.configure(config(last, 4, 4));
        let function = node.add(1, 0);
        for _ in 0..5 {
            node.send(function);
        }
        prop_assert_eq!(node.running().len(), 4, "a core or memory has leaked");
    }

    /// Short calls come twice as fast as they are served, for as long as the long one waits.
    #[test]
    fn fifo_eect_and_rect_starve_nobody(
        strategy in select(&[Policy::Fifo, Policy::Eect, Policy::Rect]),
        cores in 1..4_usize,
        long_millis in 100..2000_u64,
        long_memory in 1..5_u64,
        stream in proptest::collection::vec((0..3_usize, 10..50_u64), 1..20),
    ) {
        let mut node = Node::new(Config { max_wait: Duration::MAX, ..config(strategy, cores, 4) });
        let long = node.add(long_memory, 0);
        let shorts = [(); 3].map(|()| node.add(1, 0));
        node.serve(long, long_millis);
        for _ in 0..10 {
            node.send(shorts[0]);
        }
        let victim = node.send(long);
        let overtaken_until = node.now + Duration::from_millis(long_millis);

        // Only calls that came by then, and under RECT one more of each function, may go first.
        let mut may_go_first = 10 + shorts.len();
        for (served, &(short, millis)) in stream.iter().cycle().enumerate() {
            if !node.waiting.contains_key(&victim) {
                break;
            }
            prop_assert!(served <= may_go_first);
            for _ in 0..2 {
                node.send(shorts[short]);
                may_go_first += usize::from(node.now <= overtaken_until);
            }
            node.wait(millis);
            node.finish(node.running()[0], true);
            node.settle();
        }
        prop_assert!(node.running().contains(&victim));
    }
}
