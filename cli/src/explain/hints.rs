//! What would have spared a call its error, or a notable part of its time.

use corelane_proto::{Explanation, Obstacle, Relation};
use corelane_scheduler::Strategy;

use super::causes::{obstacles, strategy};
use super::trail::Trail;
use crate::program;

const MORE_CORES: &str = "Give functions more cores, or add a node.";
const MIN_WARM: &str = "Raise the Function's minWarm, to have a sandbox ready.";
const STATUS: &str = "The Function's status says why its start failed.";
const ADAPTIVE: &str =
    "With the policy's strategy set to Adaptive, a short call pauses a long one and need not wait.";

/// The weightiest first.
pub(super) fn hints(id: &str, trail: &Trail) -> Vec<String> {
    let (call, parts) = (trail.last.call, trail.parts());
    let wait = parts.before_move + parts.queue;
    let waits = trail.stays.iter().flat_map(|stay| {
        let call = stay.call;
        obstacles(call).filter_map(move |it| for_obstacle(it, call))
    });
    let mut weighed: Vec<_> = waits.map(|hint| (wait, hint)).collect();
    let unpaused = "With pausable: false a Function is never paused, at the cost of short calls.";
    weighed.push((parts.cold_start, MIN_WARM));
    weighed.extend([MORE_CORES, unpaused].map(|hint| (parts.paused, hint)));
    if call
        .rivals
        .iter()
        .any(|it| it.relation() == Relation::SharedCores)
    {
        weighed.push((parts.running, ADAPTIVE));
    }
    weighed.retain(|&(part, _)| trail.is_notable(part));
    weighed.sort_by_key(|&(part, _)| std::cmp::Reverse(part));

    let mut hints = Vec::from_iter(for_error(id, trail.outcome()));
    for (_, hint) in weighed {
        if !hints.iter().any(|it| it == hint) {
            hints.push(hint.to_owned());
        }
    }
    if hints.is_empty() && trail.has_ended() && call.ran_here && parts.running > wait {
        hints.push("Most of the time went into the function itself, so look there.".to_owned());
    }
    hints
}

fn for_obstacle(obstacle: Obstacle, call: &Explanation) -> Option<&'static str> {
    Some(match obstacle {
        Obstacle::Cores if strategy(call) != Some(Strategy::Adaptive) && is_short(call) => ADAPTIVE,
        Obstacle::Cores => MORE_CORES,
        Obstacle::NamespaceCores => "Raise the policy's limits.namespaceCoresPercent.",
        Obstacle::Memory | Obstacle::BehindMemory | Obstacle::Headroom => {
            "Raise the policy's memoryPool, or lower the functions' memory."
        }
        Obstacle::NamespaceMemory => "Raise the policy's limits.namespaceMemory.",
        Obstacle::MaxSandboxes => "Raise the Function's maxSandboxes, or its concurrency.",
        Obstacle::BusySandboxes if call.obstacles.len() > 1 => return None,
        Obstacle::Image | Obstacle::Start | Obstacle::BusySandboxes => MIN_WARM,
        Obstacle::BackOff => STATUS,
        Obstacle::Unspecified => return None,
    })
}

/// Whether it waited for a call that ran for much longer than it does.
fn is_short(call: &Explanation) -> bool {
    let own = call.timings.filter(|_| call.ran_here);
    let own = own.map(|it| it.run_micros).or(call.expected_micros);
    let means = call.rivals.iter();
    let longest = means
        .map(|it| it.run_micros / u64::from(it.calls.max(1)))
        .max();
    own.zip(longest).is_some_and(|(own, it)| it > 2 * own)
}

fn for_error(id: &str, call: &Explanation) -> Option<String> {
    let hint = match &*call.error {
        "QueueFull" => "Raise that limit, or retry: a full queue sheds its costliest call.",
        "QueueTimeout" => "Raise the policy's queue.maxWait, or retry.",
        "Timeout" => "Raise the Function's timeout.",
        "DeadlineExceeded" => "Give the call a later deadline.",
        "OutOfMemory" => "Raise the Function's memory.",
        "StartupTimeout" => "Raise the Function's startupTimeout, if it is only slow to start.",
        "StartFailed" | "ImagePullFailed" => STATUS,
        "Crashed" | "BadReply" => {
            let (program, function) = (program::name(), &call.function);
            return Some(format!(
                "See what it printed: {program} logs {function} --call {id}"
            ));
        }
        _ => return None,
    };
    Some(hint.to_owned())
}
