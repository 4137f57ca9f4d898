//! Turns a node's record of its calls into a trace.

mod contention;
mod record;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::{Call, Function, Micros, Names, Workload, median};
use contention::Contention;
pub use record::Record;

/// The trace of the last `limit` calls that arrived at or after `since`, counted from the first of
/// them. The other records still tell how busy the node was.
pub fn to_workload(mut records: Vec<Record>, since: Micros, limit: usize) -> Workload {
    records.sort_by_key(|record| record.arrival);
    let contention = Contention::of(&records);
    let durations = contention.durations(&records);
    let first = records.partition_point(|record| record.arrival < since);
    let first = first.max(records.len().saturating_sub(limit));

    let mut workload = Workload::default();
    let mut names = Names::default();
    let mut by_function: Vec<Vec<&Record>> = Vec::new();
    let mut calls = Vec::new();
    for (record, duration) in records.iter().zip(durations).skip(first) {
        let function = names.intern(&record.function);
        by_function.resize_with(names.len(), Vec::new);
        by_function[function as usize].push(record);
        calls.push(Call {
            arrival: record.arrival - records[first].arrival,
            duration,
            cpu: record.cpu.unwrap_or(duration).min(duration),
            bytes: record.bytes,
            function,
            route: (!record.route.is_empty()).then(|| workload.routes.intern(&record.route)),
        });
    }
    let describe = |(name, records): (&str, Vec<&Record>)| {
        let limits = records.iter().map(|record| record.memory);
        Function {
            name: name.to_owned(),
            memory: limits.max().filter(|&bytes| bytes > 0),
            payload: None,
            cold_start: cold_start(&records, &contention),
            warm: Some(warm_sandboxes(records)),
        }
    };
    workload.functions = names.iter().zip(by_function).map(describe).collect();
    workload.sequences = vec![calls];
    workload
}

/// How long a function's sandbox takes to start with a core to itself, if one was seen to.
fn cold_start(records: &[&Record], contention: &Contention) -> Option<Micros> {
    let cold = records.iter().filter(|record| record.cold_start > 0);
    let times: Vec<_> = cold.map(|record| contention.cold_start(record)).collect();
    (!times.is_empty()).then(|| median(times))
}

/// The fewest sandboxes that a function must have had at first, to start no more than it did.
fn warm_sandboxes(mut records: Vec<&Record>) -> u32 {
    records.sort_by_key(|record| record.dequeued());
    let mut finishes = BinaryHeap::new();
    let (mut started, mut warm) = (0, 0);
    for record in records {
        while (finishes.peek()).is_some_and(|&Reverse(finish)| finish <= record.dequeued()) {
            finishes.pop();
        }
        finishes.push(Reverse(record.finish()));
        started += usize::from(record.cold_start > 0);
        warm = warm.max(finishes.len().saturating_sub(started));
    }
    warm as u32
}
