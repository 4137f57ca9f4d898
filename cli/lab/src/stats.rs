//! The paper's metrics: response time and stretch, overall and for each function.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::Serialize;

use crate::quantiles::quantiles;
use crate::{Run, seconds};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    pub overall: Metrics,
    /// The functions that had calls, by name.
    pub functions: BTreeMap<String, Metrics>,
    /// How many calls failed, by the reason's name, which is the order that reports list them in.
    pub failures: BTreeMap<String, usize>,
    /// From a sequence's first arrival to its last finish, as a mean over the sequences.
    pub makespan_seconds: f64,
}

/// The distributions cover the calls that succeeded, and are absent if none did: a quick refusal
/// must not pass for a quick answer.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Metrics {
    pub calls: usize,
    pub failed: usize,
    pub cold_starts: usize,
    pub response_seconds: Option<Distribution>,
    pub stretch: Option<Distribution>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Distribution {
    pub mean: f64,
    pub p5: f64,
    pub p25: f64,
    pub p50: f64,
    pub p75: f64,
    pub p95: f64,
    pub p99: f64,
    pub max: f64,
}

impl Summary {
    /// Takes time linear in the number of calls.
    pub fn of(run: &Run) -> Self {
        let mut tallies = vec![Tally::default(); run.functions.len()];
        let mut failures = vec![0; run.reasons.len()];
        for outcome in run.outcomes() {
            let tally = &mut tallies[outcome.function as usize];
            tally.cold_starts += usize::from(outcome.cold);
            if let Some(reason) = outcome.failure {
                tally.failed += 1;
                failures[reason as usize] += 1;
            } else {
                tally.responses.push(seconds(outcome.response()));
            }
        }

        let calls = run.sequences.iter().map(Vec::len).sum();
        let mut overall = Tally::default();
        overall.responses.reserve(calls);
        let mut stretches = Vec::with_capacity(calls);
        let mut functions = BTreeMap::new();
        for (function, tally) in run.functions.iter().zip(tallies) {
            let idle = seconds(function.idle.max(1));
            overall.add(&tally);
            stretches.extend(tally.responses.iter().map(|response| response / idle));
            let mut metrics = tally.into_metrics();
            metrics.stretch = metrics.response_seconds.map(|all| all.divided_by(idle));
            if metrics.calls > 0 {
                functions.insert(function.name.clone(), metrics);
            }
        }
        let failures = run.reasons.iter().map(|it| it.to_string()).zip(failures);
        Self {
            overall: Metrics {
                stretch: Distribution::of(stretches),
                ..overall.into_metrics()
            },
            functions,
            failures: failures.filter(|&(_, count)| count > 0).collect(),
            makespan_seconds: makespan(run),
        }
    }
}

fn makespan(run: &Run) -> f64 {
    let spans = run.sequences.iter().filter_map(|outcomes| {
        let end = outcomes.iter().map(|outcome| outcome.finish).max()?;
        Some(seconds(end.saturating_sub(outcomes.first()?.arrival)))
    });
    spans.sum::<f64>() / run.sequences.len().max(1) as f64
}

#[derive(Clone, Default)]
struct Tally {
    failed: usize,
    cold_starts: usize,
    responses: Vec<f64>,
}

impl Tally {
    fn add(&mut self, other: &Self) {
        self.failed += other.failed;
        self.cold_starts += other.cold_starts;
        self.responses.extend(&other.responses);
    }

    /// All but the stretch.
    fn into_metrics(self) -> Metrics {
        Metrics {
            calls: self.responses.len() + self.failed,
            failed: self.failed,
            cold_starts: self.cold_starts,
            response_seconds: Distribution::of(self.responses),
            stretch: None,
        }
    }
}

impl Distribution {
    pub fn of(mut values: Vec<f64>) -> Option<Self> {
        if values.is_empty() {
            return None;
        }
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let [p5, p25, p50, p75, p95, p99, max] =
            quantiles(&mut values, [0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 1.0]);
        Some(Self {
            mean,
            p5,
            p25,
            p50,
            p75,
            p95,
            p99,
            max,
        })
    }

    fn divided_by(self, divisor: f64) -> Self {
        Self {
            mean: self.mean / divisor,
            p5: self.p5 / divisor,
            p25: self.p25 / divisor,
            p50: self.p50 / divisor,
            p75: self.p75 / divisor,
            p95: self.p95 / divisor,
            p99: self.p99 / divisor,
            max: self.max / divisor,
        }
    }
}
