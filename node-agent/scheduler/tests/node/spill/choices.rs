//! Which calls move, when, and where to.

use std::time::Duration;

use corelane_model::Strategy;
use corelane_scheduler::Config;

use crate::model::cluster::{Cluster, LONG, MEDIUM, MEMORY, SHORT, START, TIMES, config, ms};

/// A few round trips.
const SOON: Duration = ms(5);

fn assert_runs_soon(cluster: &Cluster, call: usize, node: usize) {
    let (ran_on, waited) = cluster.outcome(call);
    assert!(ran_on == node && waited < SOON, "{:?}", cluster.calls[call]);
}

#[test]
fn a_node_with_a_core_to_spare_says_nothing() {
    for strategy in Strategy::ALL {
        let mut cluster = Cluster::warm(strategy, 3, 2);
        for function in [LONG, SHORT, MEDIUM, SHORT] {
            let call = cluster.call(0, function);
            assert_eq!(cluster.outcome(call), (0, Duration::ZERO));
            assert_eq!(cluster.agents[0].spill.poll_timeout(), None);
            cluster.wait(ms(400));
        }
        cluster.finish();
        assert_eq!(cluster.messages(), 0);
    }
}

#[test]
fn a_call_that_would_wait_goes_to_an_idle_peer() {
    for strategy in Strategy::ALL {
        let mut cluster = Cluster::warm(strategy, 2, 1);
        let [_, second] = [LONG, LONG].map(|it| cluster.call(0, it));
        cluster.finish();
        assert_runs_soon(&cluster, second, 1);
    }
}

#[test]
fn a_short_call_stays_only_where_it_can_pause_the_long_one() {
    for (strategy, node) in [(Strategy::Adaptive, 0), (Strategy::Fc, 1)] {
        let mut cluster = Cluster::warm(strategy, 2, 1);
        let [_, short] = [LONG, SHORT].map(|it| cluster.call(0, it));
        cluster.finish();
        assert_runs_soon(&cluster, short, node);
    }
}

#[test]
fn a_peer_is_judged_by_the_order_of_its_queue() {
    for (strategy, node) in [(Strategy::Sept, 1), (Strategy::Fifo, 0)] {
        let mut cluster = Cluster::new(&[config(strategy, 1); 2]);
        (0..2).for_each(|node| cluster.warm_up(node, 1));
        for function in [MEDIUM, LONG, LONG] {
            cluster.call(1, function);
        }
        cluster.wait(ms(295));
        cluster.join();
        let [_, short] = [LONG, SHORT].map(|it| cluster.call(0, it));
        cluster.finish();
        assert_eq!(cluster.outcome(short).0, node, "{strategy}");
    }
}

#[test]
fn a_queued_call_follows_a_peer_that_turns_idle() {
    let mut cluster = Cluster::warm(Strategy::Fifo, 2, 1);
    cluster.call(1, LONG);
    cluster.wait(ms(2500));
    let [_, queued] = [LONG, LONG].map(|it| cluster.call(0, it));
    cluster.finish();
    let (node, waited) = cluster.outcome(queued);
    assert_eq!(node, 1);
    assert!(waited < ms(5500) + SOON, "{waited:?}");
    assert!(cluster.messages() < 40, "{}", cluster.messages());
}

#[test]
fn a_cold_peer_gets_only_what_gains_despite_the_start() {
    for (ahead, node) in [(MEDIUM, 0), (LONG, 1)] {
        let mut cluster = Cluster::new(&[config(Strategy::Fifo, 1); 2]);
        cluster.warm_up(0, 1);
        cluster.join();
        let [_, short] = [ahead, SHORT].map(|it| cluster.call(0, it));
        cluster.finish();
        assert_eq!(cluster.outcome(short).0, node);
    }
}

#[test]
fn a_call_leaves_its_cold_start_for_a_warm_peer() {
    let mut cluster = Cluster::new(&[config(Strategy::Adaptive, 1); 2]);
    cluster.warm_up(1, 1);
    cluster.join();
    let first = cluster.call(0, SHORT);
    cluster.wait(START);
    let second = cluster.call(0, SHORT);
    assert_runs_soon(&cluster, first, 1);
    assert_runs_soon(&cluster, second, 0);
}

#[test]
fn an_idle_peer_warms_up_for_a_queue_that_lasts() {
    let mut cluster = Cluster::new(&[config(Strategy::Fifo, 1); 2]);
    cluster.warm_up(0, 1);
    cluster.join();
    // The wait stays at about a tenth of a start.
    (0..5).for_each(|_| _ = cluster.call(0, SHORT));
    for _ in 0..200 {
        cluster.call(0, SHORT);
        cluster.wait(TIMES[SHORT]);
    }
    cluster.finish();
    assert!(cluster.calls.iter().any(|call| call.moves == [1]));
    assert!((0..205).all(|call| cluster.outcome(call).1 < ms(70)));
}

#[test]
fn many_nodes_do_not_pile_onto_one_that_is_idle() {
    let mut cluster = Cluster::warm(Strategy::Fifo, 6, 1);
    for node in 1..6 {
        cluster.agents[node].spill.set_peers([0].into());
        cluster.call(node, LONG);
    }
    (1..6).for_each(|node| _ = cluster.call(node, LONG));
    cluster.wait(ms(1000));
    assert_eq!(cluster.calls.iter().filter(|it| it.moves == [0]).count(), 1);
}

#[test]
fn a_full_queue_spills_over_instead_of_refusing() {
    let full = Config {
        max_calls: 0,
        ..config(Strategy::Fifo, 1)
    };
    let mut cluster = Cluster::new(&[full, config(Strategy::Fifo, 1)]);
    (0..2).for_each(|node| cluster.warm_up(node, 1));
    cluster.join();
    cluster.call(1, LONG);
    let [_, second] = [MEDIUM, MEDIUM].map(|it| cluster.call(0, it));
    cluster.finish();
    assert_eq!(cluster.outcome(second).0, 1);
}

#[test]
fn a_namespace_at_its_share_of_the_cores_spills_over() {
    for strategy in [Strategy::Fifo, Strategy::Adaptive] {
        let limited = Config {
            tenant_cores_percent: 50,
            ..config(strategy, 2)
        };
        let mut cluster = Cluster::new(&[limited; 2]);
        (0..2).for_each(|node| cluster.warm_up(node, 2));
        cluster.join();
        let [_, second] = [LONG, LONG].map(|it| cluster.call(0, it));
        cluster.finish();
        assert_runs_soon(&cluster, second, 1);
    }
}

#[test]
fn the_gauges_show_what_a_node_lacks() {
    for strategy in Strategy::ALL {
        let mut cluster = Cluster::new(&[Config {
            memory_pool: MEMORY,
            ..config(strategy, 2)
        }]);
        cluster.warm_up(0, 1);
        let gauges = |cluster: &mut Cluster| {
            let it = &mut cluster.agents[0].node.scheduler;
            (it.busy_cores(), it.queued_work(), it.unmet_memory())
        };
        (0..4).for_each(|_| _ = cluster.call(0, LONG));
        let sandboxes = if strategy == Strategy::Shared { 3 } else { 1 };
        let expected = (1, 3 * TIMES[LONG], sandboxes * MEMORY);
        assert_eq!(gauges(&mut cluster), expected, "{strategy}");
        cluster.finish();
        assert_eq!(gauges(&mut cluster), (0, Duration::ZERO, 0));
    }
}
