//! The tables of a report, and its form for the terminal.

use std::io::{self, Write};

use super::comparison::{Comparison, Measure, Summarized, figure};
use super::grid::Grid;
use crate::stats::{Distribution, Metrics};
use crate::text::{counted, printable, short};

type Statistic = (&'static str, fn(Distribution) -> f64);

const MEAN: Statistic = ("mean", |all| all.mean);
const P95: Statistic = ("p95", |all| all.p95);
const STATISTICS: [Statistic; 5] = [
    MEAN,
    ("p50", |all| all.p50),
    ("p75", |all| all.p75),
    P95,
    ("p99", |all| all.p99),
];

/// A send this late says that the load generator was short of CPU.
const NOTABLE_LAG_SECONDS: f64 = 0.05;

pub(super) fn write_table(report: &Comparison, mut out: impl Write) -> io::Result<()> {
    let mut grids = vec![overall(report)];
    match report.runs.as_slice() {
        [run] => grids.push(by_function(report, run)),
        _ => grids.extend([MEAN, P95].map(|statistic| side_by_side(report, statistic))),
    }
    for line in descriptions(report) {
        writeln!(out, "{line}")?;
    }
    for grid in grids {
        writeln!(out)?;
        grid.write_text(&mut out)?;
    }
    let notes = notes(report);
    if !notes.is_empty() {
        writeln!(out, "\n{}", notes.join("\n"))?;
    }
    Ok(())
}

/// Neighbouring runs with one description share a line.
pub(super) fn descriptions(report: &Comparison) -> impl Iterator<Item = String> {
    let alike = report.runs.chunk_by(|a, b| a.description == b.description);
    alike.map(|runs| {
        let labels: Vec<_> = runs.iter().map(|run| short(run.label)).collect();
        format!("{}: {}", labels.join(", "), printable(runs[0].description))
    })
}

/// What the tables leave out, and what should make a reader doubt them.
pub(super) fn notes(report: &Comparison) -> Vec<String> {
    let mut notes = Vec::new();
    for run in &report.runs {
        let label = short(run.label);
        if run.summary.overall.failed > 0 {
            let reasons = run.summary.failures.iter().take(20);
            let reasons = reasons.map(|(reason, count)| format!("{count} {}", short(reason)));
            notes.push(format!(
                "{label}: the times leave out {} ({}).",
                counted(run.summary.overall.failed, "failed call"),
                reasons.collect::<Vec<_>>().join(", "),
            ));
        }
        if let Some(traffic) = run.traffic {
            notes.push(format!(
                "{label}: {} moved to a peer. Nodes sent {}, and none over {} in a sequence.",
                counted(traffic.moved_calls as usize, "call"),
                counted(traffic.messages as usize, "message"),
                traffic.most_messages,
            ));
        }
        let lag = run.live.map_or(0.0, |live| live.max_send_lag_seconds);
        if lag > NOTABLE_LAG_SECONDS {
            let lag = figure(lag);
            notes.push(format!(
                "{label}: calls were sent up to {lag} s late, which the times include."
            ));
        }
    }
    if report.hidden_functions > 0 {
        let hidden = counted(report.hidden_functions, "less-called function");
        notes.push(format!("Not listed: {hidden}. --json has them all."));
    }
    notes
}

pub(super) fn overall(report: &Comparison) -> Grid {
    let rows = report.runs.iter();
    detailed("Run", rows.map(|run| (run.label, &run.summary.overall)))
}

pub(super) fn by_function(report: &Comparison, run: &Summarized) -> Grid {
    let functions = report.functions.iter();
    let rows = functions.filter_map(|&name| Some((name, run.summary.functions.get(name)?)));
    detailed("Function", rows)
}

/// A row for each function, and a column for each measure and run.
fn side_by_side(report: &Comparison, statistic: Statistic) -> Grid {
    let labels = report.runs.iter().map(|run| short(run.label));
    let row = |&name: &&str| {
        let cells = Measure::BOTH.into_iter().flat_map(|measure| {
            let metrics = report
                .runs
                .iter()
                .map(|run| run.summary.functions.get(name));
            metrics.map(move |metrics| cell(metrics, measure, statistic))
        });
        [short(name)].into_iter().chain(cells).collect()
    };
    let group = |measure: Measure| {
        let heading = format!("{}, {}", measure.title(), statistic.0);
        (heading, report.runs.len())
    };
    let [response, stretch] = Measure::BOTH.map(group);
    Grid {
        groups: vec![(String::new(), 1), response, stretch],
        header: (["Function".to_owned()].into_iter())
            .chain(labels.clone().chain(labels))
            .collect(),
        rows: report.functions.iter().map(row).collect(),
    }
}

/// Every count and statistic of each row.
fn detailed<'a>(kind: &str, rows: impl Iterator<Item = (&'a str, &'a Metrics)>) -> Grid {
    let row = |(name, metrics): (&str, &Metrics)| {
        let counts = [metrics.calls, metrics.failed, metrics.cold_starts];
        let mut row = vec![short(name)];
        row.extend(counts.map(|count| count.to_string()));
        for measure in Measure::BOTH {
            row.extend(STATISTICS.map(|statistic| cell(Some(metrics), measure, statistic)));
        }
        row
    };
    let names = STATISTICS.map(|(name, _)| name);
    let header = [&[kind, "calls", "failed", "cold"][..], &names, &names].concat();
    let [response, stretch] = Measure::BOTH.map(|one| (one.title().to_owned(), names.len()));
    Grid {
        groups: vec![(String::new(), 4), response, stretch],
        header: header.into_iter().map(str::to_owned).collect(),
        rows: rows.map(row).collect(),
    }
}

fn cell(metrics: Option<&Metrics>, measure: Measure, (_, pick): Statistic) -> String {
    let distribution = metrics.and_then(|metrics| measure.of(metrics));
    distribution.map_or("-".to_owned(), |all| figure(pick(all)))
}
