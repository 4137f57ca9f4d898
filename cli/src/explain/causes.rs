//! Says why each part of a call took its time, and only what the records show.

use corelane_lab::text::counted;
use corelane_proto::{Explanation, Obstacle, Relation, Rivals};
use corelane_scheduler::Strategy;

use super::trail::{Stay, Trail};
use crate::units::time;

/// The CPU time of a shorter call is only a share of a reading.
const MEASURED_MICROS: u64 = 10_000;

#[derive(serde::Serialize)]
pub(super) struct Cause {
    pub(super) part: &'static str,
    pub(super) node: String,
    pub(super) findings: Vec<String>,
}

pub(super) fn causes(trail: &Trail) -> Vec<Cause> {
    let mut causes = Vec::new();
    let mut add = |part, stay: Stay, findings: Vec<String>| {
        let node = stay.node.to_owned();
        causes.extend((!findings.is_empty()).then_some(Cause {
            part,
            node,
            findings,
        }));
    };
    for &stay in &trail.stays {
        add("queue", stay, waiting(stay.call));
        add("move", stay, Vec::from_iter(moving(trail, stay)));
    }
    let (stay, call) = (trail.last, trail.last.call);
    if call.ran_here {
        add("cold start", stay, Vec::from_iter(starting(call)));
        add("paused", stay, pausing(call));
        add("running", stay, running(call));
    }
    causes
}

/// A sandbox that started in time is the cold start's business.
pub(super) fn obstacles(call: &Explanation) -> impl Iterator<Item = Obstacle> {
    let was_cold = call.timings.unwrap_or_default().cold_start_micros > 0;
    (call.obstacles()).filter(move |&it| it != Obstacle::Start || !was_cold)
}

pub(super) fn strategy(call: &Explanation) -> Option<Strategy> {
    call.strategy.parse().ok()
}

fn waiting(call: &Explanation) -> Vec<String> {
    let obstacles: Vec<_> = obstacles(call).map(obstacle).collect();
    if obstacles.is_empty() {
        return Vec::new();
    }
    let mut findings = vec![format!("When it arrived, {}.", obstacles.join(", and "))];
    findings.extend(rivals(call, Relation::AlreadyBegun));
    let order = [
        Relation::RankedAhead,
        Relation::ArrivedEarlier,
        Relation::Passed,
    ];
    let ahead: Vec<_> = order.iter().flat_map(|&it| rivals(call, it)).collect();
    if !ahead.is_empty() || call.obstacles().any(|it| it == Obstacle::Cores) {
        findings.extend(rule(call));
    }
    findings.extend(ahead);
    if call.rivals_incomplete {
        findings.push("The node has forgotten some calls of that time.".to_owned());
    }
    findings
}

fn obstacle(obstacle: Obstacle) -> &'static str {
    match obstacle {
        Obstacle::Cores => "every core was taken",
        Obstacle::NamespaceCores => "its namespace had all the cores that it may",
        Obstacle::BehindMemory => "a call that it could not pass was waiting for memory",
        Obstacle::Image => "its image was not yet on the node",
        Obstacle::Start => "it had to wait for a sandbox that was starting",
        Obstacle::BackOff => "its function's starts were held back, as one had failed or stalled",
        Obstacle::MaxSandboxes => "its function was at maxSandboxes, with none free",
        Obstacle::Headroom => "it would have left no room for the calls that its function makes",
        Obstacle::NamespaceMemory => "its namespace had no memory left for another sandbox",
        Obstacle::Memory => "there was no memory for another sandbox",
        Obstacle::BusySandboxes => "none of its function's sandboxes was free",
        Obstacle::Unspecified => "it was held up by something that this release does not know",
    }
}

/// The strategy's order, and where the call stood in it.
fn rule(call: &Explanation) -> Option<String> {
    let strategy = strategy(call)?;
    let first = match strategy {
        Strategy::Fifo | Strategy::Shared => {
            return Some(format!(
                "{strategy} takes calls in the order that they arrive."
            ));
        }
        Strategy::Sept => "the shortest expected time",
        Strategy::Eect => "the earliest arrival plus expected time",
        Strategy::Rect => "the earliest previous call of its function plus expected time",
        Strategy::Fc => "the least expected time multiplied by its function's recent calls",
        Strategy::Adaptive => "the least work left, sharing the cores among namespaces",
    };
    let standing = match (call.expected_micros, call.cost_micros) {
        (Some(expected), Some(cost)) if strategy == Strategy::Fc && cost > 0 => format!(
            "This one was expected to take {}, which made {}.",
            time(expected),
            time(cost)
        ),
        (Some(expected), _) => format!("This one was expected to take {}.", time(expected)),
        (None, guess) => format!(
            "No call of its function had finished there, so it counted as {}.",
            guess.filter(|&it| it > 0).map_or("0".to_owned(), time)
        ),
    };
    Some(format!("{strategy} goes by {first}. {standing}"))
}

fn rivals(call: &Explanation, relation: Relation) -> impl Iterator<Item = String> {
    let groups = call.rivals.iter();
    let groups = groups.filter(move |group| group.relation() == relation);
    groups.map(|group| sentence(call, group))
}

fn sentence(call: &Explanation, group: &Rivals) -> String {
    let whose = match &*group.function {
        _ if group.hidden => "other namespaces",
        "" => "further functions",
        function => function,
    };
    let is_one = group.calls == 1;
    let were = if is_one { "was" } else { "were" };
    let goes_by_time = matches!(strategy(call), Some(Strategy::Sept | Strategy::Adaptive));
    let did = match group.relation() {
        Relation::AlreadyBegun => "had already begun".to_owned(),
        Relation::RankedAhead if goes_by_time => format!("{were} expected to be shorter"),
        Relation::RankedAhead => format!("{were} ranked ahead of it"),
        Relation::ArrivedEarlier => "had arrived earlier".to_owned(),
        Relation::Passed => "arrived later, but began first".to_owned(),
        Relation::DuringPauses => "began meanwhile".to_owned(),
        Relation::SharedCores | Relation::Unspecified => "ran at the same time".to_owned(),
    };
    let ranks = matches!(
        group.relation(),
        Relation::RankedAhead | Relation::DuringPauses
    );
    let (each, in_all) = if is_one {
        ("", "")
    } else {
        (" each", " in all")
    };
    let expected = group.expected_micros.filter(|_| ranks);
    let expected = expected.map(|it| format!("expected {}{each}, ", time(it)));
    let figures = match group.hidden {
        true => String::new(),
        false => format!(
            " ({}ran {}{in_all})",
            expected.unwrap_or_default(),
            time(group.run_micros)
        ),
    };
    let calls = counted(group.calls as usize, "call");
    format!("{calls} of {whose} {did}{figures}.")
}

fn moving(trail: &Trail, Stay { node, call }: Stay) -> Option<String> {
    let (peer, after) = (trail.last, time(call.moved_after_micros));
    let is_last = std::ptr::eq(call, peer.call);
    match (call.from_peer_after_micros, &*call.moved_to) {
        (None, "") => None,
        (None, address) if is_last => Some(format!(
            "After {after} it was handed to the peer at {address}, which knows the rest."
        )),
        (None, _) => Some(format!("After {after} it was handed to {}.", peer.node)),
        (Some(_), _) if !is_last => Some(format!("{node} sent it back: {}.", call.error_message)),
        (Some(waited), _) => (std::ptr::eq(call, trail.outcome()))
            .then(|| format!("A peer handed it over after {}.", time(waited))),
    }
}

fn starting(call: &Explanation) -> Option<String> {
    let was_cold = call.timings?.cold_start_micros > 0;
    was_cold.then(|| "No sandbox of its function was free, so it waited for a new one.".to_owned())
}

fn pausing(call: &Explanation) -> Vec<String> {
    if call.timings.unwrap_or_default().paused_micros == 0 {
        return Vec::new();
    }
    let rule = "Adaptive pauses a call for those with less work left, and for namespaces that \
                have had less of the cores.";
    let rivals = rivals(call, Relation::DuringPauses);
    [rule.to_owned()].into_iter().chain(rivals).collect()
}

fn running(call: &Explanation) -> Vec<String> {
    let run = call.timings.unwrap_or_default().run_micros;
    let mut findings = vec![match call.expected_micros {
        Some(expected) => format!("It was expected to run for {}.", time(expected)),
        None => "No call of its function had finished there, so there was no estimate.".to_owned(),
    }];
    if let Some(cpu) = call.cpu_micros.filter(|_| run >= MEASURED_MICROS) {
        findings.push(format!("It used {} of CPU in {}.", time(cpu), time(run)));
    }
    if call.shared_cores > 0 {
        let cores = counted(call.shared_cores as usize, "core");
        findings.push(format!(
            "Shared let it compete with all others for {cores}."
        ));
        findings.extend(rivals(call, Relation::SharedCores));
    }
    findings
}
