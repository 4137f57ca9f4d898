//! Runs for tests.

use corelane_model::Reason;

use crate::{Baseline, Names, Outcome, Run};

impl Run {
    /// A run on one core, of calls given as name, arrival, start and finish in milliseconds.
    /// Every function's idle time is 100 ms.
    pub(crate) fn example(label: &str, calls: &[(&str, u64, u64, u64)]) -> Self {
        let mut names = Names::default();
        let outcome = |&(name, arrival, start, finish): &(&str, u64, u64, u64)| Outcome {
            function: names.intern(name),
            arrival: arrival * 1000,
            start: Some(start * 1000),
            finish: finish * 1000,
            core: Some(0),
            ..Outcome::default()
        };
        let sequences = vec![calls.iter().map(outcome).collect()];
        let functions = Vec::from(names).into_iter();
        let idle = 100_000;
        Self {
            label: label.to_owned(),
            description: "an example".to_owned(),
            functions: functions.map(|name| Baseline { name, idle }).collect(),
            sequences,
            ..Self::default()
        }
    }

    /// Refuses a call of the first sequence.
    pub(crate) fn refuse(&mut self, index: usize, reason: Reason) {
        let outcome = &mut self.sequences[0][index];
        outcome.start = None;
        outcome.failure = Some(self.reasons.intern(&reason));
    }
}
