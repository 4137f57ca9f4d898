//! Runs side by side: as tables, JSON, CSV, plots and a page.

mod boxplot;
mod calls;
mod grid;
mod html;
mod svg;
mod tables;
#[cfg(test)]
mod tests;
mod timeline;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;

use crate::stats::{Distribution, Metrics, Summary};
use crate::{Live, Run, Traffic};

/// Tables and plots show this many functions, the most called. JSON has them all.
const SHOWN_FUNCTIONS: usize = 30;

pub struct Report<'a> {
    runs: Vec<Summarized<'a>>,
    /// The functions to show, the longest first.
    functions: Vec<&'a str>,
    hidden_functions: usize,
}

#[derive(Serialize)]
struct Summarized<'a> {
    label: &'a str,
    description: &'a str,
    #[serde(flatten)]
    live: Option<Live>,
    #[serde(flatten)]
    traffic: Option<Traffic>,
    #[serde(flatten)]
    summary: Summary,
    #[serde(skip)]
    run: &'a Run,
}

impl<'a> Report<'a> {
    pub fn new(runs: &'a [Run]) -> Self {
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

    pub fn write_json(&self, mut out: impl Write) -> io::Result<()> {
        serde_json::to_writer_pretty(&mut out, &BTreeMap::from([("runs", &self.runs)]))?;
        writeln!(out)
    }
}

#[derive(Clone, Copy)]
enum Measure {
    Response,
    Stretch,
}

impl Measure {
    const BOTH: [Self; 2] = [Self::Response, Self::Stretch];

    fn title(self) -> &'static str {
        match self {
            Self::Response => "Response time (s)",
            Self::Stretch => "Stretch",
        }
    }

    fn of(self, metrics: &Metrics) -> Option<Distribution> {
        match self {
            Self::Response => metrics.response_seconds,
            Self::Stretch => metrics.stretch,
        }
    }
}

/// At least three significant digits, and no exponent.
fn figure(value: f64) -> String {
    if value == 0.0 {
        return "0".to_owned();
    }
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 6.0) as usize;
    format!("{value:.decimals$}")
}
