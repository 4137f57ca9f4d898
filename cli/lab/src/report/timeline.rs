//! What ran on each core, in a picture whose size does not grow with the run.

use std::collections::BTreeMap;

use super::comparison::{Comparison, figure};
use super::svg::{GREY, LINE_HEIGHT, Svg, colour, text_width};
use crate::text::{counted, short};
use crate::{Micros, Outcome, Run, seconds};

const WIDTH: f64 = 1100.0;
const MAX_ROWS: usize = 160;
/// With more calls than this, the picture samples what was running at even intervals.
const MAX_BARS: usize = 3000;

/// A call's finish is when its caller has the answer, which may be this long after it left its core.
const SLACK: Micros = 5000;

/// A node and a core. Calls that were not pinned have no core.
type Core = (Option<u32>, Option<u32>);
/// Calls by start. Calls that overlap on one core, running or paused, take a row each.
type Row<'a> = Vec<&'a Outcome>;

/// Draws a run's first sequence. All runs get the same axis, so that they can be compared.
pub(super) fn timeline(report: &Comparison, run: &Run) -> String {
    let (cores, hidden) = rows(first_sequence(run));
    let rows = || cores.values().flatten();
    let is_sampled = rows().map(Vec::len).sum::<usize>() > MAX_BARS;
    let (begin, span) = period(report);
    let step = match is_sampled {
        true => span.div_ceil((MAX_BARS / rows().count()) as u64),
        false => 1,
    };

    let mut svg = Svg::new(WIDTH);
    let mut top = svg.legend(4.0, &function_colours(report)) + 6.0;
    let labels: Vec<_> = cores.keys().map(|&core| label(run, core)).collect();
    let left = (labels.iter().map(|label| text_width(label))).fold(70.0, f64::max) + 20.0;
    let x = |time: Micros| left + time as f64 / span as f64 * (WIDTH - 30.0 - left);
    let height = |rows: &Vec<Row>| (rows.len() as f64 * 4.0).max(LINE_HEIGHT);
    let bottom = top + cores.values().map(|one| height(one) + 3.0).sum::<f64>();
    for time in (0..=span).step_by(tick_interval(span) as usize) {
        svg.tick(x(time), top, bottom, &format!("{} s", seconds(time)));
    }

    for (rows, label) in cores.values().zip(labels) {
        svg.text(left - 8.0, top + height(rows) / 2.0, "end", &label);
        let pitch = height(rows) / rows.len() as f64;
        for row in rows {
            let mut drawn = 0;
            for outcome in row {
                let snapped = |time: Micros| {
                    let steps = time.saturating_sub(begin).div_ceil(step);
                    steps.saturating_mul(step).min(span)
                };
                let from = snapped(start(outcome)).max(drawn);
                drawn = snapped(outcome.finish).max(from);
                if drawn > from || !is_sampled {
                    let name = &run.functions[outcome.function as usize].name;
                    let size = ((x(drawn) - x(from)).max(0.5), pitch - 0.5);
                    svg.rect(
                        (x(from), top),
                        size,
                        fill(report, name),
                        &tip(name, outcome),
                    );
                }
            }
            top += pitch;
        }
        top += 3.0;
    }

    let sampled = format!("Sampled every {} s.", figure(seconds(step)));
    let cut = format!("{} did not fit.", counted(hidden, "call"));
    let notes = [is_sampled.then_some(sampled), (hidden > 0).then_some(cut)];
    let notes: Vec<_> = notes.into_iter().flatten().collect();
    svg.text(left, bottom + 28.0, "start", &notes.join(" "));
    svg.finish(bottom + 38.0, &format!("Timeline of {}", short(&run.label)))
}

/// The first arrival of any run, and the time from there to the last finish.
fn period(report: &Comparison) -> (Micros, Micros) {
    let outcomes = || report.runs.iter().flat_map(|one| first_sequence(one.run));
    let begin = outcomes().map(|one| one.arrival).min().unwrap_or(0);
    let end = outcomes().map(|one| one.finish).max().unwrap_or(0);
    (begin, end.saturating_sub(begin).max(1))
}

fn fill(report: &Comparison, function: &str) -> &'static str {
    let index = report.functions.iter().position(|&name| name == function);
    index.and_then(colour).unwrap_or(GREY)
}

fn function_colours(report: &Comparison) -> Vec<(String, &'static str)> {
    let functions = report.functions.iter().enumerate();
    let coloured = functions.map_while(|(index, name)| Some((short(name), colour(index)?)));
    let mut entries: Vec<_> = coloured.collect();
    if entries.len() < report.functions.len() {
        entries.push(("others".to_owned(), GREY));
    }
    entries
}

fn first_sequence(run: &Run) -> &[Outcome] {
    run.sequences.first().map_or(&[], Vec::as_slice)
}

fn start(outcome: &Outcome) -> Micros {
    outcome.start.unwrap_or(outcome.finish)
}

/// Also counts the calls that there was no row for.
fn rows(outcomes: &[Outcome]) -> (BTreeMap<Core, Vec<Row<'_>>>, usize) {
    let mut started: Vec<_> = outcomes.iter().filter(|one| one.start.is_some()).collect();
    started.sort_by_key(|outcome| (outcome.start, outcome.finish));
    let mut cores: BTreeMap<Core, Vec<Row>> = BTreeMap::new();
    let (mut count, mut hidden) = (0, 0);
    for outcome in started {
        let core = (outcome.node, outcome.core);
        let is_free = |row: &&mut Row| {
            let free_from = row
                .last()
                .map_or(0, |last| last.finish.saturating_sub(SLACK));
            free_from <= start(outcome)
        };
        let rows = cores.get_mut(&core);
        if let Some(row) = rows.and_then(|rows| rows.iter_mut().find(is_free)) {
            row.push(outcome);
        } else if count < MAX_ROWS {
            cores.entry(core).or_default().push(vec![outcome]);
            count += 1;
        } else {
            hidden += 1;
        }
    }
    (cores, hidden)
}

fn label(run: &Run, (node, core): Core) -> String {
    let core = core.map_or("all cores".to_owned(), |core| format!("core {core}"));
    match node {
        Some(node) if run.nodes.len() > 1 => format!("{}, {core}", short(&run.nodes[node])),
        _ => core,
    }
}

fn tip(name: &str, outcome: &Outcome) -> String {
    let waited = figure(seconds(start(outcome).saturating_sub(outcome.arrival)));
    let ran = figure(seconds(outcome.finish.saturating_sub(start(outcome))));
    format!("{}: waited {waited} s, ran {ran} s", short(name))
}

/// A round interval that gives at most ten ticks.
fn tick_interval(span: Micros) -> Micros {
    let power = 10u64.pow((span / 10).max(1).ilog10());
    let mut intervals = [1, 2, 5].into_iter().map(|factor| factor * power);
    (intervals.find(|interval| span / interval <= 10)).unwrap_or(10 * power)
}
