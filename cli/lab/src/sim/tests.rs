mod cluster;
mod costs;
mod queueing;
mod schedules;

use corelane_model::{Reason, Strategy};
use corelane_scheduler::Config;

use super::*;
use crate::{Call, Function, Names, micros, seconds};

/// From rows of arrival, function and duration, all on the CPU.
fn workload(rows: &[(f64, &str, f64)]) -> Workload {
    let mut names = Names::default();
    let calls = rows.iter().map(|&(arrival, name, duration)| Call {
        arrival: micros(arrival),
        duration: micros(duration),
        cpu: micros(duration),
        function: names.intern(name),
        ..Call::default()
    });
    let sequences = vec![calls.collect()];
    let functions = names.iter().map(|name| Function {
        name: name.to_owned(),
        ..Function::default()
    });
    Workload {
        functions: functions.collect(),
        sequences,
        ..Workload::default()
    }
}

fn ideal(strategy: Strategy, cores: usize) -> Setup {
    Setup::ideal(Config {
        strategy,
        cores,
        ..Config::default()
    })
}

fn finishes(workload: &Workload, setup: &Setup) -> Vec<f64> {
    let run = simulate(workload, setup).unwrap();
    run.outcomes().map(|call| seconds(call.finish)).collect()
}
