//! The figures of several runs, which every form of a report shows.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::stats::{Distribution, Metrics, Summary};
use crate::{Live, Run, Traffic};

/// Tables and plots show this many functions, the most called. JSON has them all.
const SHOWN_FUNCTIONS: usize = 30;

pub(super) struct Comparison<'a> {
    pub(super) runs: Vec<Summarized<'a>>,
    /// The functions to show, the longest first.
    pub(super) functions: Vec<&'a str>,
    pub(super) hidden_functions: usize,
}

#[derive(Serialize)]
pub(super) struct Summarized<'a> {
    pub(super) label: &'a str,
    pub(super) description: &'a str,
    #[serde(flatten)]
    pub(super) live: Option<Live>,
    #[serde(flatten)]
    pub(super) traffic: Option<Traffic>,
    #[serde(flatten)]
    pub(super) summary: Summary,
    #[serde(skip)]
    pub(super) run: &'a Run,
}

impl<'a> Comparison<'a> {
    pub(super) fn new(runs: &'a [Run]) -> Self {
        let summarize = |run: &'a Run| Summarized {
            label: &run.label,
            description: &run.description,
            live: run.live,
            traffic: run.traffic,
            summary: Summary::of(run),
            run,
        };
        let runs: Vec<_> = runs.iter().map(summarize).collect();

        let mut totals = BTreeMap::new();
        for Summarized { run, summary, .. } in &runs {
            for function in &run.functions {
                if let Some(metrics) = summary.functions.get(&function.name) {
                    let entry = totals.entry(function.name.as_str());
                    entry.or_insert((0, function.idle)).0 += metrics.calls;
                }
            }
        }
        let mut functions: Vec<_> = totals.into_iter().collect();
        let hidden_functions = functions.len().saturating_sub(SHOWN_FUNCTIONS);
        functions.sort_by_key(|&(_, (calls, _))| Reverse(calls));
        functions.truncate(SHOWN_FUNCTIONS);
        functions.sort_by_key(|&(name, (_, idle))| (Reverse(idle), name));
        Self {
            runs,
            functions: functions.into_iter().map(|(name, _)| name).collect(),
            hidden_functions,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Measure {
    Response,
    Stretch,
}

impl Measure {
    pub(super) const BOTH: [Self; 2] = [Self::Response, Self::Stretch];

    pub(super) fn title(self) -> &'static str {
        match self {
            Self::Response => "Response time (s)",
            Self::Stretch => "Stretch",
        }
    }

    pub(super) fn of(self, metrics: &Metrics) -> Option<Distribution> {
        match self {
            Self::Response => metrics.response_seconds,
            Self::Stretch => metrics.stretch,
        }
    }
}

/// At least three significant digits, and no exponent.
pub(super) fn figure(value: f64) -> String {
    if value == 0.0 {
        return "0".to_owned();
    }
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 6.0) as usize;
    format!("{value:.decimals$}")
}
