//! Adds to a call's error what the node knows of its cause. The caller reads this, so it names no
//! other function and quotes no line of a log.

use std::time::SystemTime;

use corelane_proto::{self as pb, Waiting};
use corelane_scheduler::{Obstacle, Prospect};

use super::{function_log::stamp, timeline::Timeline};
use crate::common::error::{CallError, Root, root_hint};

/// How many of a call's last lines are searched for evidence.
const SEARCHED_LINES: usize = 15;

pub(super) fn add(
    timeline: &Timeline,
    error: CallError,
    waiting: impl FnOnce(&str) -> Option<Waiting>,
) -> CallError {
    let cause = match error {
        CallError::QueueFull(_)
        | CallError::QueueTimeout
        | CallError::DeadlineExceeded { started: false } => {
            (timeline.prospect).and_then(|it| cause_of_wait(it, || waiting(&timeline.function)))
        }
        CallError::Crashed(_, root) => cause_of_crash(timeline, root),
        _ => None,
    };
    match cause {
        Some(cause) => CallError::WithCause(Box::new(error), cause.into()),
        None => error,
    }
}

fn cause_of_wait(prospect: Prospect, waiting: impl FnOnce() -> Option<Waiting>) -> Option<String> {
    let obstacles = prospect.obstacles.into_iter().flatten().map(on_the_wire);
    let mut cause = corelane_proto::Obstacle::describe_all(obstacles)?;
    cause.insert_str(0, "when it arrived, ");
    if prospect.lacks_sandbox
        && prospect.strategy.allows_concurrency()
        && waiting().is_some_and(|it| it.may_share)
    {
        cause += "; the function's calls mostly wait, so raise its concurrency";
    }
    Some(cause)
}

fn cause_of_crash(timeline: &Timeline, root: Root) -> Option<String> {
    let sandbox = timeline.sandbox.as_ref()?;
    let began =
        SystemTime::now() - timeline.timings.run - timeline.timings.paused - timeline.end.elapsed();
    let span = stamp(began)..u64::MAX;
    let (lines, _) = sandbox.log().last_lines(timeline.id, span, SEARCHED_LINES);
    root_hint(root, &lines).map(String::from)
}

pub(super) fn on_the_wire(obstacle: Obstacle) -> pb::Obstacle {
    match obstacle {
        Obstacle::Cores => pb::Obstacle::Cores,
        Obstacle::TenantCores => pb::Obstacle::NamespaceCores,
        Obstacle::BehindMemory => pb::Obstacle::BehindMemory,
        Obstacle::Image => pb::Obstacle::Image,
        Obstacle::Start => pb::Obstacle::Start,
        Obstacle::Eviction => pb::Obstacle::Eviction,
        Obstacle::BackOff => pb::Obstacle::BackOff,
        Obstacle::MaxSandboxes => pb::Obstacle::MaxSandboxes,
        Obstacle::Headroom => pb::Obstacle::Headroom,
        Obstacle::TenantMemory => pb::Obstacle::NamespaceMemory,
        Obstacle::Memory => pb::Obstacle::Memory,
        Obstacle::BusySandboxes => pb::Obstacle::BusySandboxes,
    }
}
