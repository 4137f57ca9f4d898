//! An explanation for the terminal.

use corelane_lab::text::printable;
use corelane_proto::{Output, Stage};
use jiff::Timestamp;

use super::causes::causes;
use super::hints::hints;
use super::records::Records;
use crate::units::time;

const BAR_WIDTH: u64 = 30;

pub(super) fn describe(id: &str, records: &Records) -> String {
    let call = records.outcome();
    let mut lines = vec![
        format!("Call     {id}  {} {}", call.function, call.route),
        format!("Arrived  {}", arrival(records)),
        format!("Outcome  {}", outcome(records)),
        String::new(),
    ];
    lines.extend(bars(records));
    for cause in causes(records) {
        let heading = match records.by_node.len() {
            1 => format!("{}:", cause.part),
            _ => format!("{}, on {}:", cause.part, cause.node),
        };
        lines.extend(section(heading, cause.findings));
    }
    lines.extend(records.last.call.output.iter().flat_map(output));
    let hints = hints(id, records);
    if !hints.is_empty() {
        lines.extend(section("what would help:".to_owned(), hints));
    }
    let lines = lines.iter().map(|line| printable(line.trim_end()) + "\n");
    lines.collect()
}

pub(super) fn arrival(records: &Records) -> String {
    let micros = records.outcome().arrival_unix_micros.try_into();
    let arrival = Timestamp::from_microsecond(micros.unwrap_or_default());
    format!("{:.3}", arrival.unwrap_or_default())
}

fn outcome(records: &Records) -> String {
    let (call, record) = (records.outcome(), records.last);
    let core = record.call.core.map(|core| format!(", core {core}"));
    let location = match record.call.moved_to.is_empty() {
        true => format!("on {}{}", record.node, core.unwrap_or_default()),
        false => "on a peer".to_owned(),
    };
    let after = format!("after {} {location}", time(call.total_micros));
    match (call.stage(), call.status) {
        (Stage::Paused, _) => format!("still in flight, and paused, {after}"),
        (Stage::Ended, Some(status)) if call.error.is_empty() => format!("status {status} {after}"),
        (Stage::Ended, _) => format!("{} {after}: {}", call.error, call.error_message),
        _ => format!("still running {after}"),
    }
}

fn bars(records: &Records) -> Vec<String> {
    let parts = records.parts();
    let mut parts = vec![
        ("before its move", parts.before_move),
        ("queue", parts.queue),
        ("eviction", parts.eviction),
        ("cold start", parts.cold_start),
        ("paused", parts.paused),
        ("running", parts.running),
    ];
    parts.retain(|&(_, micros)| micros > 0);
    let total: u64 = parts.iter().map(|&(_, micros)| micros).sum();
    let width = parts.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    let bar = |(name, micros): (&str, u64)| {
        let share = |whole: u64| (micros * whole + total / 2) / total;
        let bar = "█".repeat(share(BAR_WIDTH) as usize);
        format!(
            "  {name:width$}  {:>8}  {:>3}%  {bar}",
            time(micros),
            share(100)
        )
    };
    parts.into_iter().map(bar).collect()
}

fn output(output: &Output) -> impl Iterator<Item = String> {
    let heading = match output.is_mixed && !output.lines.is_empty() {
        true => "its sandbox's last lines of that time, which may be other calls' too:",
        false => "its last lines:",
    };
    let lines = match &output.lines[..] {
        _ if output.is_withheld => vec!["You need get on functions/logs to see them.".to_owned()],
        [] => vec!["It printed none, or the node has forgotten them.".to_owned()],
        lines => lines.iter().map(|it| it.replace('\t', "    ")).collect(),
    };
    section(heading.to_owned(), lines)
}

fn section(mut heading: String, findings: Vec<String>) -> impl Iterator<Item = String> {
    heading[..1].make_ascii_uppercase();
    let findings = findings.into_iter().map(|it| format!("  {it}"));
    [String::new(), heading].into_iter().chain(findings)
}
