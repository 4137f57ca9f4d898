//! Says why each part of a call took its time, and only what the records show.

use corelane_lab::text::counted;
use corelane_model::Strategy;
use corelane_proto::{EndCause, Explanation, Obstacle, Relation, SandboxEnd};

use super::other_calls::other_calls;
use super::records::{Record, Records, strategy};
use crate::format::given;
use crate::units::time;

/// The CPU time of a shorter call is only a share of a reading.
const MEASURED_MICROS: u64 = 10_000;

#[derive(serde::Serialize)]
pub(super) struct Cause {
    pub(super) part: &'static str,
    pub(super) node: String,
    pub(super) findings: Vec<String>,
}

pub(super) fn causes(records: &Records) -> Vec<Cause> {
    let mut causes = Vec::new();
    let mut add = |part, record: Record, findings: Vec<String>| {
        let node = record.node.to_owned();
        causes.extend((!findings.is_empty()).then_some(Cause {
            part,
            node,
            findings,
        }));
    };
    for &record in &records.by_node {
        add("queue", record, waiting(record.call));
        add("move", record, Vec::from_iter(moving(records, record)));
    }
    let (record, call) = (records.last, records.last.call);
    if call.ran_here {
        add("eviction", record, Vec::from_iter(evicting(call)));
        add("cold start", record, starting(call));
        add("paused", record, pausing(call));
        add("running", record, running(call));
    }
    causes
}

/// A sandbox that started in time is the business of the eviction and the cold start.
pub(super) fn obstacles(call: &Explanation) -> impl Iterator<Item = Obstacle> {
    let was_cold = call.timings.unwrap_or_default().cold_start_micros > 0;
    (call.obstacles())
        .filter(move |it| !was_cold || !matches!(it, Obstacle::Start | Obstacle::Eviction))
}

fn waiting(call: &Explanation) -> Vec<String> {
    let Some(obstacles) = Obstacle::describe_all(obstacles(call)) else {
        return Vec::new();
    };
    let mut findings = vec![format!("When it arrived, {obstacles}.")];
    findings.extend(other_calls(call, Relation::AlreadyBegun));
    let order = [
        Relation::RankedAhead,
        Relation::ArrivedEarlier,
        Relation::Passed,
    ];
    let ahead: Vec<_> = order.iter().flat_map(|&it| other_calls(call, it)).collect();
    if !ahead.is_empty() || call.obstacles().any(|it| it == Obstacle::Cores) {
        findings.extend(rule(call));
    }
    findings.extend(ahead);
    if call.rivals_incomplete {
        findings.push("The node has forgotten some calls of that time.".to_owned());
    }
    findings
}

/// The strategy's order, and where the call stood in it.
fn rule(call: &Explanation) -> Vec<String> {
    let Some(strategy) = strategy(call) else {
        return Vec::new();
    };
    // The cost is told only where it is not plain from the expected time.
    let (first, tells_cost) = match strategy {
        Strategy::Fifo | Strategy::Shared => return vec![format!("{strategy} goes by arrival.")],
        Strategy::Sept => ("the shortest expected time", false),
        Strategy::Eect => ("the earliest arrival plus expected time", false),
        Strategy::Rect => ("the function's previous arrival plus expected time", false),
        Strategy::Fc => (
            "the least expected time multiplied by the function's recent calls",
            true,
        ),
        Strategy::Adaptive => (
            "the least work left, and shares the cores among namespaces",
            false,
        ),
    };
    let standing = match (call.expected_micros.map(time), call.cost_micros) {
        (Some(expected), Some(cost)) if tells_cost && cost > 0 => {
            format!("was expected to take {expected}, which made {}", time(cost))
        }
        (Some(expected), _) => format!("was expected to take {expected}"),
        (None, Some(guess @ 1..)) => format!("had no estimate yet, and counted as {}", time(guess)),
        (None, _) => "had no estimate yet, and counted as 0".to_owned(),
    };
    vec![
        format!("{strategy} goes by {first}."),
        format!("This call {standing}."),
    ]
}

fn moving(records: &Records, Record { node, call }: Record) -> Option<String> {
    let (peer, after) = (records.last, time(call.moved_after_micros));
    let is_last = std::ptr::eq(call, peer.call);
    match (call.from_peer_after_micros, &*call.moved_to) {
        (None, "") => None,
        (None, address) if is_last => Some(format!(
            "After {after} it was handed to the peer at {address}, which knows the rest."
        )),
        (None, _) => Some(format!("After {after} it was handed to {}.", peer.node)),
        (Some(_), _) if !is_last => Some(format!("{node} sent it back: {}.", call.error_message)),
        (Some(waited), _) => (std::ptr::eq(call, records.outcome()))
            .then(|| format!("A peer handed it over after {}.", time(waited))),
    }
}

fn evicting(call: &Explanation) -> Option<String> {
    let (gone, took) = (call.made_room.as_ref()?, time(call.eviction_micros));
    let whose = given(&gone.function).unwrap_or("another namespace");
    Some(match full_limit(gone) {
        Some(limit) => {
            format!("{limit} was full, so it waited {took} for a sandbox of {whose} to be evicted.")
        }
        None => {
            format!("It waited {took} for the memory of a sandbox of {whose} that was stopping.")
        }
    })
}

pub(super) fn full_limit(end: &SandboxEnd) -> Option<&'static str> {
    match end.cause() {
        EndCause::PoolFull => Some("The node's memoryPool"),
        EndCause::NamespaceFull => Some("The policy's limits.namespaceMemory"),
        _ => None,
    }
}

fn starting(call: &Explanation) -> Vec<String> {
    if call.timings.unwrap_or_default().cold_start_micros == 0 {
        return Vec::new();
    }
    let mut findings =
        vec!["No sandbox of its function was free, so it waited for a new one.".into()];
    findings.extend(call.previous_sandbox.as_ref().and_then(previous));
    findings
}

fn previous(end: &SandboxEnd) -> Option<String> {
    let detail = &end.detail;
    let what = match end.cause() {
        EndCause::PoolFull => "was evicted, as the node's memoryPool was full".to_owned(),
        EndCause::NamespaceFull => "was evicted, at the policy's limits.namespaceMemory".to_owned(),
        EndCause::IdleTimeout => "was stopped at its idleTimeout".to_owned(),
        EndCause::CallFailed => format!("was lost with a call: {detail}"),
        EndCause::OutOfMemory => "ran out of memory between calls".to_owned(),
        EndCause::Exited => format!("{detail} between calls"),
        EndCause::Unfit => "was discarded, as a call or exec had left it unfit".to_owned(),
        EndCause::Unspecified => return None,
    };
    Some(format!("{} earlier, one {what}.", time(end.earlier_micros)))
}

fn pausing(call: &Explanation) -> Vec<String> {
    if call.timings.unwrap_or_default().paused_micros == 0 {
        return Vec::new();
    }
    let rule =
        "Adaptive pauses a call for one with less work left, or for another namespace's share.";
    let mut findings = vec![rule.to_owned()];
    findings.extend(other_calls(call, Relation::DuringPauses));
    if findings.len() == 1 {
        findings.push("No new call is on record for that time; paused ones take turns too.".into());
    }
    findings
}

fn running(call: &Explanation) -> Vec<String> {
    let run = call.timings.unwrap_or_default().run_micros;
    let mut findings = vec![match call.expected_micros {
        Some(expected) => format!("It was expected to run for {}.", time(expected)),
        None => "There was no estimate, as no call of its function had finished there.".to_owned(),
    }];
    if let Some(cpu) = call.cpu_micros.filter(|_| run >= MEASURED_MICROS) {
        findings.push(format!("It used {} of CPU in {}.", time(cpu), time(run)));
    }
    if call.shared_cores > 0 {
        let cores = counted(call.shared_cores as usize, "core");
        findings.push(format!(
            "Shared let it compete with all others for {cores}."
        ));
        findings.extend(other_calls(call, Relation::SharedCores));
    }
    findings
}
