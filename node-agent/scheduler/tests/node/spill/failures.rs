//! Dead and slow peers, nodes that are leaving, and other pools.

use std::time::Duration;

use corelane_model::Strategy;
use corelane_scheduler::spill::Mode;

use crate::model::cluster::{Cluster, LONG, MEDIUM, SHORT, ms};

fn set_mode(cluster: &mut Cluster, node: usize, mode: Mode) {
    cluster.agents[node].spill.set_mode(mode);
}

#[test]
fn a_dead_or_slow_peer_costs_little_and_is_seldom_asked() {
    for lag in [None, Some(ms(1500))] {
        // Under `Shared` all that a call waits is the time for which it is held.
        let mut cluster = Cluster::warm(Strategy::Shared, 2, 1);
        cluster.warm_up(0, 8);
        cluster.agents[1].lag = lag;
        cluster.agents[1].messages_in = 0;
        for _ in 0..600 {
            cluster.call(0, MEDIUM);
            cluster.wait(ms(100));
        }
        cluster.finish();
        let asked = cluster.agents[1].messages_in;
        assert!(asked <= 10, "{asked}");
        for call in 0..600 {
            assert!(cluster.outcome(call) <= (0, ms(50)));
        }
    }
}

#[test]
fn a_peer_that_comes_back_is_used_again() {
    let mut cluster = Cluster::warm(Strategy::Fifo, 2, 1);
    cluster.agents[1].lag = None;
    (0..20).for_each(|_| _ = cluster.call(0, LONG));
    cluster.wait(ms(60_000));
    assert!(cluster.calls.iter().all(|call| call.moves.is_empty()));
    cluster.agents[1].lag = Some(Duration::ZERO);
    cluster.wait(ms(20_000));
    assert!(cluster.calls.iter().any(|call| call.moves == [1]));
}

#[test]
fn a_live_peer_is_found_among_dead_ones() {
    let mut cluster = Cluster::warm(Strategy::Fifo, 6, 1);
    (1..5).for_each(|node| cluster.agents[node].lag = None);
    let [_, short] = [LONG, SHORT].map(|it| cluster.call(0, it));
    cluster.finish();
    let (node, waited) = cluster.outcome(short);
    assert!(node == 5 && waited < ms(300), "{node} {waited:?}");
}

#[test]
fn a_leaving_node_gives_away_queued_and_new_calls_even_to_a_busier_peer() {
    for lag in [0, 200] {
        let mut cluster = Cluster::warm(Strategy::Fifo, 3, 1);
        set_mode(&mut cluster, 2, Mode::Closed);
        cluster.agents[1].lag = Some(ms(lag));
        (0..3).for_each(|_| _ = cluster.call(1, LONG));
        let running = cluster.call(0, LONG);
        (0..40).for_each(|_| _ = cluster.call(0, MEDIUM));
        set_mode(&mut cluster, 0, Mode::Leaving);
        cluster.finish();
        cluster.call(0, SHORT);
        cluster.finish();
        assert_eq!(cluster.outcome(running).0, 0);
        assert!((running + 1..cluster.calls.len()).all(|call| cluster.outcome(call).0 == 1));
    }
}

#[test]
fn a_leaving_node_serves_what_no_peer_can_take() {
    let mut cluster = Cluster::warm(Strategy::Adaptive, 4, 1);
    (0..2).for_each(|node| set_mode(&mut cluster, node, Mode::Leaving));
    cluster.agents[2].lag = None;
    cluster.agents[3].ids.remove(&SHORT);
    let [short, medium] = [SHORT, MEDIUM].map(|it| cluster.call(0, it));
    cluster.finish();
    assert_eq!([short, medium].map(|it| cluster.outcome(it).0), [0, 3]);
}

#[test]
fn a_call_reaches_the_only_node_that_serves_it() {
    let mut cluster = Cluster::warm(Strategy::Adaptive, 8, 1);
    (0..7).for_each(|node| _ = cluster.agents[node].ids.remove(&LONG));
    let calls = [0, 3, 6].map(|node| cluster.call(node, LONG));
    cluster.finish();
    assert_eq!(calls.map(|it| cluster.outcome(it).0), [7; 3]);

    set_mode(&mut cluster, 7, Mode::Closed);
    let unwanted = cluster.call(0, LONG);
    cluster.finish();
    assert_eq!(cluster.calls[unwanted].refusals, 1);
}
