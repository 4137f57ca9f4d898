//! What would have spared a call its error, or a notable part of its time.

use corelane_model::{CoreUse, Reason};
use corelane_proto::{EndCause, Explanation, Obstacle, Relation, SandboxEnd};

use super::causes::{full_limit, obstacles};
use super::records::{Records, strategy};
use crate::program;

const MORE_CORES: &str = "Give functions more cores, or add a node.";
const MIN_WARM: &str = "Raise the Function's minWarm, to have a sandbox ready.";
const STATUS: &str = "The Function's status says why its start failed.";
const ADAPTIVE: &str =
    "With the policy's strategy set to Adaptive, a short call pauses a long one and need not wait.";
const MORE_POOL: &str = "Raise the policy's memoryPool, or lower the functions' memory.";
const NAMESPACE_MEMORY: &str = "Raise the policy's limits.namespaceMemory.";
const MORE_MEMORY: &str = "Raise the Function's memory.";
const UNPAUSED: &str =
    "With pausable: false a Function is never paused, at the cost of short calls.";

/// The weightiest first.
pub(super) fn hints(id: &str, records: &Records) -> Vec<String> {
    let (call, parts) = (records.last.call, records.parts());
    let wait = parts.before_move + parts.queue;
    let cold = parts.eviction + parts.cold_start;
    let concurrency = records
        .by_node
        .iter()
        .find_map(|it| for_waiting_calls(it.call));
    let waits = records.by_node.iter().flat_map(|record| {
        let call = record.call;
        obstacles(call).filter_map(move |it| for_obstacle(it, call))
    });
    let mut weighed = Vec::from_iter(concurrency.as_deref().map(|hint| (wait + cold, hint)));
    weighed.extend(waits.map(|hint| (wait, hint)));
    weighed.extend(for_eviction(call).map(|hint| (parts.eviction, hint)));
    weighed.extend(for_cold_start(call).map(|hint| (cold, hint)));
    weighed.extend([MORE_CORES, UNPAUSED].map(|hint| (parts.paused, hint)));
    let has_competed = (call.rivals.iter()).any(|it| it.relation() == Relation::SharedCores);
    if has_competed && call.waiting.is_none() && is_short(call) {
        weighed.push((parts.running, ADAPTIVE));
    }
    // Cores would stand idle under calls that only wait.
    weighed.retain(|&(_, hint)| concurrency.is_none() || hint != MORE_CORES);
    weighed.retain(|&(part, _)| records.is_notable(part));
    weighed.sort_by_key(|&(part, _)| std::cmp::Reverse(part));

    let mut hints = Vec::from_iter(for_error(records.outcome()).map(String::from));
    hints.extend(for_output(id, call));
    for (_, hint) in weighed {
        if !hints.iter().any(|it| it == hint) {
            hints.push(hint.to_owned());
        }
    }
    let mostly_ran = parts.running > records.outcome().total_micros / 2;
    if hints.is_empty() && records.has_ended() && call.ran_here && mostly_ran {
        hints.push("Most of the time went into the function itself, so look there.".to_owned());
    }
    hints
}

/// For a call that found its function's sandboxes taken by calls that only wait.
fn for_waiting_calls(call: &Explanation) -> Option<String> {
    let waiting = call
        .waiting
        .filter(|it| it.may_share && call.lacked_sandbox)?;
    let condition = match strategy(call)?.allows_concurrency() {
        true => "",
        false => ", and set the policy's strategy to Adaptive",
    };
    Some(format!(
        "Its function's calls mostly wait, and use {:.0}% of a core. If its server can take \
         several at once, raise the Function's concurrency{condition}.",
        (waiting.cpu_share * 100.0).ceil()
    ))
}

fn for_obstacle(obstacle: Obstacle, call: &Explanation) -> Option<&'static str> {
    let pauses_calls = strategy(call).is_some_and(|it| it.core_use() == CoreUse::Preemptive);
    Some(match obstacle {
        Obstacle::Cores if !pauses_calls && is_short(call) => ADAPTIVE,
        Obstacle::Cores => MORE_CORES,
        Obstacle::NamespaceCores => "Raise the policy's limits.namespaceCoresPercent.",
        Obstacle::Memory | Obstacle::BehindMemory => MORE_POOL,
        Obstacle::Headroom => {
            "Give its chain of calls more room: the least of memoryPool, limits.namespaceMemory \
             and maxSandboxes decides."
        }
        Obstacle::NamespaceMemory => NAMESPACE_MEMORY,
        Obstacle::MaxSandboxes => "Raise the Function's maxSandboxes.",
        Obstacle::BusySandboxes if call.obstacles.len() > 1 => return None,
        Obstacle::Image | Obstacle::Start | Obstacle::BusySandboxes => return min_warm(call),
        Obstacle::BackOff => STATUS,
        Obstacle::Eviction | Obstacle::Unspecified => return None,
    })
}

/// It goes by why the function had no sandbox.
fn for_cold_start(call: &Explanation) -> Option<&'static str> {
    match &call.previous_sandbox {
        Some(end) if end.cause() != EndCause::Unspecified => for_end(end),
        _ => min_warm(call).or_else(|| for_eviction(call)),
    }
}

/// Where memory was short, a sandbox that is kept warm would only make another function cold.
fn min_warm(call: &Explanation) -> Option<&'static str> {
    let is_memory = |it| matches!(it, Obstacle::Memory | Obstacle::NamespaceMemory);
    (call.made_room.is_none() && !call.obstacles().any(is_memory)).then_some(MIN_WARM)
}

fn for_eviction(call: &Explanation) -> Option<&'static str> {
    let is_eviction = |it: &&SandboxEnd| full_limit(it).is_some();
    for_end(call.made_room.as_ref().filter(is_eviction)?)
}

fn for_end(end: &SandboxEnd) -> Option<&'static str> {
    Some(match end.cause() {
        EndCause::PoolFull => MORE_POOL,
        EndCause::NamespaceFull => NAMESPACE_MEMORY,
        EndCause::IdleTimeout => "Raise the Function's idleTimeout, or its minWarm.",
        EndCause::OutOfMemory => MORE_MEMORY,
        EndCause::CallFailed | EndCause::Exited => {
            "Mend what ended the earlier sandbox, and the next call will find it warm."
        }
        EndCause::Unfit | EndCause::Unspecified => return None,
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

fn for_error(call: &Explanation) -> Option<&'static str> {
    Some(match Reason::from(&*call.error) {
        Reason::QueueFull => "Raise that limit, or retry: a full queue sheds its costliest call.",
        Reason::QueueTimeout => "Raise the policy's queue.maxWait, or retry.",
        Reason::Timeout => "Raise the Function's timeout.",
        Reason::DeadlineExceeded => "Give the call a later deadline.",
        Reason::OutOfMemory => MORE_MEMORY,
        Reason::StartFailed | Reason::StartupTimeout | Reason::ImagePullFailed => STATUS,
        _ => return None,
    })
}

fn for_output(id: &str, call: &Explanation) -> Option<String> {
    let output = call.output.as_ref().filter(|it| !it.lines.is_empty())?;
    let command = format!("{} logs {}", program::name(), call.function);
    Some(match output.is_mixed {
        true => format!("See all that it printed: {command}"),
        false => format!("See all that it printed: {command} --call {id}"),
    })
}
