//! Adds to a call's error what the node knows of its cause. The caller reads this, so it names no
//! other function and quotes no line of a log.

use std::time::SystemTime;

use corelane_model::{PORT, Protocol, Revision, Strategy};
use corelane_sandbox::Sandbox;
use corelane_scheduler::Prospect;

use super::on_the_wire;
use crate::{
    common::error::{CallError, Root, root_hint},
    ingress::access::listening_ports,
    node::{Node, Timeline},
    observe::function_log::stamp,
    sandboxes::protocol,
};

/// How many of a call's last lines are searched for evidence.
const SEARCHED_LINES: usize = 15;

impl Node {
    pub(in crate::node) fn with_cause(&self, timeline: &Timeline, error: CallError) -> CallError {
        let cause = match error {
            CallError::QueueFull(_)
            | CallError::QueueTimeout
            | CallError::DeadlineExceeded { started: false } => {
                (timeline.prospect).and_then(|it| self.cause_of_wait(&timeline.function, it))
            }
            CallError::Crashed(_, root) => cause_of_crash(timeline, root),
            _ => None,
        };
        match cause {
            Some(cause) => CallError::WithCause(Box::new(error), cause.into()),
            None => error,
        }
    }

    fn cause_of_wait(&self, function: &str, prospect: Prospect) -> Option<String> {
        let obstacles = prospect.obstacles.into_iter().flatten().map(on_the_wire);
        let mut cause = corelane_proto::Obstacle::describe_all(obstacles)?;
        cause.insert_str(0, "when it arrived, ");
        if prospect.lacks_sandbox
            && matches!(prospect.strategy, Strategy::Adaptive | Strategy::Shared)
            && self.waiting(function).is_some_and(|it| it.may_share)
        {
            cause += "; the function's calls mostly wait, so raise its concurrency";
        }
        Some(cause)
    }
}

/// For a sandbox that is not ready in time.
pub(in crate::node) async fn wrong_port(sandbox: &Sandbox, revision: &Revision) -> Option<String> {
    let (pid, ours) = (sandbox.pid(), protocol::our_ports(revision));
    let reading = tokio::task::spawn_blocking(move || listening_ports(pid));
    let mut ports = reading.await.ok()?;
    ports.retain(|it| !ours.contains(it));
    if ports.contains(&PORT) || matches!(revision.protocol, Protocol::Lambda) {
        return None;
    }
    let port = ports.first()?;
    Some(format!("it listens on port {port}, and not on {PORT}"))
}

fn cause_of_crash(timeline: &Timeline, root: Root) -> Option<String> {
    let sandbox = timeline.sandbox.as_ref()?;
    let began =
        SystemTime::now() - timeline.timings.run - timeline.timings.paused - timeline.end.elapsed();
    let span = stamp(began)..u64::MAX;
    let (lines, _) = sandbox.log.last_lines(timeline.id, span, SEARCHED_LINES);
    root_hint(root, &lines).map(String::from)
}
