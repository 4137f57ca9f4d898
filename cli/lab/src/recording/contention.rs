//! What calls that shared cores would have taken alone.
//!
//! Nothing measures how much of a call's time off the CPU was spent waiting for a core, and how
//! much blocked. That is estimated here, from how many calls ran beside it.

use std::collections::HashMap;

use super::record::Record;
use crate::Micros;

/// A call's own estimate is trusted if waiting for a core explains at most this part of its time.
const TRUSTED_WAIT: f64 = 0.25;

/// The CPU time that a call which never blocks would have had, up to each instant at which a call
/// left the queue, started or finished.
pub(super) struct Contention(Vec<(Micros, f64)>);

struct Estimate {
    cpu: f64,
    /// The time that the call would have spent off the CPU even with a core to itself.
    blocked: f64,
    is_trusted: bool,
}

impl Contention {
    pub(super) fn of(records: &[Record]) -> Self {
        let mut events = Vec::new();
        for record in records.iter().filter(|record| record.shared_cores > 0) {
            let share = 1.0 / f64::from(record.shared_cores);
            events.push((record.dequeued(), share));
            events.push((record.start(), 0.0));
            events.push((record.finish(), -share));
        }
        events.sort_by_key(|event| event.0);
        let (mut calls_per_core, mut served, mut last) = (0.0_f64, 0.0, None);
        let points = events.into_iter().map(|(time, change)| {
            served += (time - last.unwrap_or(time)) as f64 / calls_per_core.max(1.0);
            (calls_per_core, last) = (calls_per_core + change, Some(time));
            (time, served)
        });
        Self(points.collect())
    }

    /// Each call's time with a core to itself. One that was too contended to tell is taken to block
    /// as much, for its CPU time, as its function's other calls did.
    pub(super) fn durations(&self, records: &[Record]) -> Vec<Micros> {
        let estimates: Vec<_> = records.iter().map(|one| self.estimate(one)).collect();
        let mut trusted: HashMap<&str, (f64, f64)> = HashMap::new();
        for (record, estimate) in records.iter().zip(&estimates) {
            if estimate.is_trusted {
                let (blocked, cpu) = trusted.entry(&record.function).or_default();
                *blocked += estimate.blocked;
                *cpu += estimate.cpu;
            }
        }
        let duration = |(record, estimate): (&Record, &Estimate)| {
            let blocked = match trusted.get(record.function.as_str()) {
                Some(&(blocked, cpu)) if !estimate.is_trusted && cpu > 0.0 => {
                    estimate.cpu * blocked / cpu
                }
                _ => estimate.blocked,
            };
            ((estimate.cpu + blocked).round() as Micros).min(record.run)
        };
        records.iter().zip(&estimates).map(duration).collect()
    }

    pub(super) fn cold_start(&self, record: &Record) -> Micros {
        let slowdown = self.slowdown(record, record.dequeued(), record.start());
        (record.cold_start as f64 / slowdown).round() as Micros
    }

    fn estimate(&self, record: &Record) -> Estimate {
        let run = record.run as f64;
        let slowdown = self.slowdown(record, record.start(), record.finish());
        let cpu = record.cpu.map_or(run / slowdown, |cpu| run.min(cpu as f64));
        let waited = cpu * (slowdown - 1.0);
        Estimate {
            cpu,
            blocked: (run - cpu - waited).max(0.0),
            is_trusted: waited <= run * TRUSTED_WAIT,
        }
    }

    /// How many times slower a call computed than it would have alone, between two of its instants.
    fn slowdown(&self, record: &Record, from: Micros, to: Micros) -> f64 {
        if record.shared_cores == 0 || from == to {
            return 1.0;
        }
        let served = |time| self.0[self.0.partition_point(|point| point.0 < time)].1;
        ((to - from) as f64 / (served(to) - served(from))).max(1.0)
    }
}
