//! The calls to send or simulate.

use crate::{Micros, Names, median};

/// Traces round short calls down to 0, against which any wait is an endless stretch.
const SHORTEST_IDLE_TIME: Micros = 1000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    /// Where the calls come from, in a few words.
    pub description: String,
    pub functions: Vec<Function>,
    pub routes: Names,
    /// Independent repetitions, each in arrival order. A trace has one.
    pub sequences: Vec<Vec<Call>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Function {
    pub name: String,
    /// The memory limit in bytes, if known.
    pub memory: Option<u64>,
    /// How many sandboxes it had when the calls began, if known.
    pub warm: Option<u32>,
    /// How long a sandbox takes to start with a core to itself, if known.
    pub cold_start: Option<Micros>,
    /// The body to send with each call, if it matters.
    pub payload: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Call {
    pub arrival: Micros,
    /// The time it takes with a core to itself.
    pub duration: Micros,
    /// The part of `duration` spent on the CPU: all of it unless the trace says otherwise.
    pub cpu: Micros,
    /// The payload's size.
    pub bytes: u64,
    /// An index into [`Workload::functions`].
    pub function: u32,
    /// An index into [`Workload::routes`].
    pub route: Option<u32>,
}

impl Call {
    /// A call that arrives at 0 and never waits for I/O.
    pub fn on_cpu(function: u32, duration: Micros) -> Self {
        Self {
            function,
            duration,
            cpu: duration,
            ..Self::default()
        }
    }
}

impl Workload {
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.sequences.iter().flatten()
    }

    /// Each function's call of median duration (the lower of two), if it has any.
    pub fn typical_calls(&self) -> Vec<Option<Call>> {
        let mut by_function = vec![Vec::new(); self.functions.len()];
        for call in self.calls() {
            by_function[call.function as usize].push((call.duration, call));
        }
        let median = |mut calls: Vec<(Micros, &Call)>| {
            let middle = calls.len().checked_sub(1)? / 2;
            Some(*calls.select_nth_unstable_by_key(middle, |call| call.0).1.1)
        };
        by_function.into_iter().map(median).collect()
    }

    /// Each function's median response time on an idle node that adds `overhead` to a call.
    pub fn idle_times(&self, overhead: Micros) -> Vec<Micros> {
        let mut by_function = vec![Vec::new(); self.functions.len()];
        for call in self.calls() {
            by_function[call.function as usize].push(call.duration);
        }
        let idle = |durations| (median(durations) + overhead).max(SHORTEST_IDLE_TIME);
        by_function.into_iter().map(idle).collect()
    }
}
