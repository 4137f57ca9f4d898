//! Whole runs in a file, to be reported together later.

#[cfg(test)]
mod tests;

use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use crate::text::printable;
use crate::{Baseline, InputError, Micros, Names, Outcome, Run, Source, median};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Saved<T> {
    corelane_runs: u32,
    runs: T,
}

pub fn write(runs: &[Run], mut out: impl Write) -> io::Result<()> {
    let corelane_runs = VERSION;
    let saved = Saved {
        corelane_runs,
        runs,
    };
    serde_json::to_writer(&mut out, &saved)?;
    writeln!(out)
}

pub fn parse(source: &Source) -> Result<Vec<Run>, InputError> {
    let invalid = |cause: String| {
        let cause = printable(&cause);
        source.error(format!("this is not a file that --save wrote: {cause}"))
    };
    let saved: Saved<Vec<Run>> =
        serde_json::from_str(source.text()).map_err(|error| invalid(error.to_string()))?;
    if saved.corelane_runs != VERSION {
        return Err(source.error("a later release of corelane saved this file"));
    }
    if saved.runs.is_empty() {
        return Err(source.error("the file has no runs"));
    }
    saved.runs.iter().try_for_each(check).map_err(invalid)?;
    Ok(saved.runs)
}

fn check(run: &Run) -> Result<(), String> {
    let names = run.functions.iter().map(|function| function.name.clone());
    Names::try_from(names.collect::<Vec<_>>())?;
    let within = |index: Option<u32>, count| index.is_none_or(|index| (index as usize) < count);
    for outcome in run.outcomes() {
        let is_listed = within(Some(outcome.function), run.functions.len())
            && within(outcome.node, run.nodes.len())
            && within(outcome.failure, run.reasons.len());
        if !is_listed {
            return Err("a call refers to a function, node or reason that is not listed".into());
        }
        if ![
            outcome.arrival,
            outcome.start.unwrap_or(outcome.finish),
            outcome.finish,
        ]
        .is_sorted()
        {
            return Err("a call's arrival, start and finish are out of order".into());
        }
    }
    Ok(())
}

/// Makes one run of all that have the same label, in order of first appearance.
pub fn pool(runs: Vec<Run>) -> Vec<Run> {
    let mut labels = Names::default();
    let mut groups: Vec<Vec<Run>> = Vec::new();
    for run in runs {
        let index = labels.intern(&run.label) as usize;
        groups.resize_with(labels.len(), Vec::new);
        groups[index].push(run);
    }
    groups.into_iter().map(merge).collect()
}

/// Where the runs' idle times differ, a function gets their median.
fn merge(runs: Vec<Run>) -> Run {
    let mut merged = Run::default();
    let (mut names, mut descriptions) = (Names::default(), Names::default());
    let mut idle_times: Vec<Vec<Micros>> = Vec::new();
    for run in runs {
        let mut functions = Vec::new();
        let mut is_called = vec![false; run.functions.len()];
        for outcome in run.sequences.iter().flatten() {
            is_called[outcome.function as usize] = true;
        }
        for (function, is_called) in run.functions.iter().zip(is_called) {
            let id = names.intern(&function.name);
            idle_times.resize_with(names.len(), Vec::new);
            idle_times[id as usize].extend(is_called.then_some(function.idle));
            functions.push(id);
        }
        for outcomes in &run.sequences {
            let renumbered = outcomes.iter().map(|outcome| Outcome {
                function: functions[outcome.function as usize],
                node: outcome.node.map(|id| merged.nodes.intern(&run.nodes[id])),
                failure: (outcome.failure).map(|id| merged.reasons.intern(&run.reasons.get(id))),
                ..*outcome
            });
            merged.sequences.push(renumbered.collect());
        }
        if let Some(live) = run.live {
            let lag = &mut merged.live.get_or_insert(live).max_send_lag_seconds;
            *lag = lag.max(live.max_send_lag_seconds);
        }
        if let Some(traffic) = run.traffic {
            merged.traffic.get_or_insert_default().add(traffic);
        }
        descriptions.intern(&run.description);
        merged.label = run.label;
    }
    let baseline = |(name, times): (&str, _)| Baseline {
        name: name.to_owned(),
        idle: median(times),
    };
    merged.functions = names.iter().zip(idle_times).map(baseline).collect();
    merged.description = Vec::from(descriptions).join("; ");
    merged
}
