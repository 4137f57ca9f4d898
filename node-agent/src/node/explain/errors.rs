//! Adds to a call's error what the node knows of its cause. The caller reads this, so it names no
//! other function and quotes no line of a log.

use std::time::SystemTime;

use corelane_model::{PORT, Protocol, Revision, Strategy};
use corelane_sandbox::Sandbox;
use corelane_scheduler::Prospect;

use super::on_the_wire;
use crate::{
    access::listening_ports,
    error::{CallError, Root, root_hint},
    function_log::stamp,
    node::{Node, Story},
    protocol,
};

/// How many of a call's last lines are searched for evidence.
const SEARCHED_LINES: usize = 15;

impl Node {
    pub(in crate::node) fn with_cause(&self, story: &Story, error: CallError) -> CallError {
        let cause = match error {
            CallError::QueueFull(_)
            | CallError::QueueTimeout
            | CallError::DeadlineExceeded { started: false } => {
                (story.prospect).and_then(|it| self.cause_of_wait(&story.function, it))
            }
            CallError::Crashed(_, root) => cause_of_crash(story, root),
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

fn cause_of_crash(story: &Story, root: Root) -> Option<String> {
    let sandbox = story.sandbox.as_ref()?;
    let began = SystemTime::now() - story.timings.run - story.timings.paused - story.end.elapsed();
    let span = stamp(began)..u64::MAX;
    let (lines, _) = sandbox.log.last_lines(story.id, span, SEARCHED_LINES);
    root_hint(root, &lines).map(String::from)
}
