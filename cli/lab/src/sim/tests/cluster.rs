//! Nodes that spill over to each other.

use super::*;
use crate::burst::{Burst, Mix};
use crate::stats::{Metrics, Summary};

const NETWORK: Network = Network {
    delay: 250,
    staleness: 0,
};

fn cluster(strategy: Strategy, nodes: usize, cores: usize, gateway: Gateway) -> Setup {
    Setup {
        nodes,
        gateway,
        spill_over: Some(NETWORK),
        cold_start: Setting::Always(500_000),
        warm: Setting::Always(cores as u32),
        ..ideal(strategy, cores)
    }
}

fn burst(setup: &Setup, intensity: f64, repetitions: usize) -> (Metrics, Traffic) {
    let burst = Burst {
        cores: setup.nodes * setup.config.cores,
        intensity,
        window: micros(60.0),
        seed: 1,
        repetitions,
    };
    let run = simulate(&burst.generate(&Mix::paper().unwrap()).unwrap(), setup).unwrap();
    assert!(run.outcomes().all(|call| call.start >= Some(call.arrival)));
    (Summary::of(&run).overall, run.traffic.unwrap_or_default())
}

#[test]
fn a_moved_call_pays_for_the_offer_the_way_there_and_the_way_back() {
    let calls = workload(&[(0.0, "a", 3.0), (1.0, "a", 3.0)]);
    let setup = cluster(Strategy::Fifo, 2, 1, Gateway::One);
    assert_eq!(finishes(&calls, &setup), [3.0, 4.001]);
    let run = simulate(&calls, &setup).unwrap();
    let nodes = run.outcomes().map(|call| &run.nodes[call.node.unwrap()]);
    assert_eq!(nodes.collect::<Vec<_>>(), ["node-0", "node-1"]);
    assert_eq!(run.traffic.unwrap().moved_calls, 1);

    let apart = Setup {
        spill_over: None,
        ..setup
    };
    assert_eq!(finishes(&calls, &apart), [3.0, 6.0]);
}

#[test]
fn two_nodes_behind_one_do_nearly_as_well_as_one_of_twice_the_size() {
    for strategy in [Strategy::Adaptive, Strategy::Fc] {
        let [two, one] = [(2, 1), (1, 2)].map(|(nodes, cores)| {
            let (metrics, _) = burst(&cluster(strategy, nodes, cores, Gateway::One), 60.0, 10);
            metrics.response_seconds.unwrap().mean
        });
        assert!(two < 1.15 * one, "{strategy}: {two} against {one}");
    }
}

#[test]
fn messages_stay_flat_as_the_cluster_grows() {
    let [few, many] = [(10, 10), (100, 1)].map(|(nodes, repetitions)| {
        let mut setup = cluster(Strategy::Adaptive, nodes, 1, Gateway::Random);
        setup.spill_over = Some(Network {
            staleness: micros(1.0),
            ..NETWORK
        });
        let (metrics, traffic) = burst(&setup, 60.0, repetitions);
        assert!(metrics.stretch.unwrap().mean < 1.2);
        traffic.messages
    });
    assert!(few > 0 && many < few + few / 4, "{many} against {few}");
}

#[test]
fn too_many_warm_sandboxes_are_refused() {
    let mut setup = cluster(Strategy::Shared, 5000, 1, Gateway::Random);
    setup.warm = Setting::Always(10_000);
    let outcome = simulate(&workload(&[(0.0, "a", 1.0)]), &setup);
    assert!(matches!(outcome, Err(Error::TooWarm)));
}
