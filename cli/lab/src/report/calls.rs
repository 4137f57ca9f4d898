//! Each call, as a row of CSV.

use std::io::{self, Write};

use super::comparison::Comparison;
use crate::Seconds;
use crate::text::csv_cell;

pub(super) fn write_calls(report: &Comparison, mut out: impl Write) -> io::Result<()> {
    let has_runs = report.runs.len() > 1;
    let has_repetitions = report.runs.iter().any(|one| one.run.sequences.len() > 1);
    let has_failures = report.runs.iter().any(|one| one.summary.overall.failed > 0);
    let column = |wanted: bool, text: &str| match wanted {
        true => format!(",{}", csv_cell(text)),
        false => String::new(),
    };
    writeln!(
        out,
        "arrival,function,start,finish{}{}{}",
        column(has_runs, "run"),
        column(has_repetitions, "repetition"),
        column(has_failures, "failure"),
    )?;
    let success = column(has_failures, "");
    for run in report.runs.iter().map(|one| one.run) {
        let names = run.functions.iter().map(|one| csv_cell(&one.name));
        let names: Vec<_> = names.collect();
        let reasons = run.reasons.iter().map(|it| column(true, it.as_str()));
        let reasons: Vec<_> = reasons.collect();
        for (number, outcomes) in (1u64..).zip(&run.sequences) {
            let origin =
                column(has_runs, &run.label) + &column(has_repetitions, &number.to_string());
            for outcome in outcomes {
                let name = &names[outcome.function as usize];
                let failure = outcome.failure.map_or(&success, |id| &reasons[id as usize]);
                write!(out, "{},{name},", Seconds(outcome.arrival))?;
                if let Some(start) = outcome.start {
                    write!(out, "{}", Seconds(start))?;
                }
                writeln!(out, ",{}{origin}{failure}", Seconds(outcome.finish))?;
            }
        }
    }
    Ok(())
}
