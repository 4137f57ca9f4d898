//! A sandbox that is taken for a command, by way of the queue, and serves no call afterwards.

use std::time::Duration;

use corelane_model::stable_hash;
use corelane_scheduler::Request;
use tokio::time::{Instant, sleep};

use super::queued::QueuedCall;
use crate::{
    common::{call::CallId, error::CallError, phase::Phase},
    node::{Arrival, Assignment, Entry, Node, Release, Verdict, Work},
    observe::Timeline,
    sandboxes::{Runtime, Sandbox},
};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Dropping it discards the sandbox, and teaches the scheduler nothing.
pub(crate) struct ExecSession<R: Runtime> {
    node: Node<R>,
    assignment: Assignment<R::Sandbox>,
    is_alone: bool,
}

impl<R: Runtime> ExecSession<R> {
    /// Whether one could be opened here. It is never forwarded.
    pub(crate) fn check(node: &Node<R>, function: &str) -> Result<(), CallError> {
        let phase = *node.phase().borrow();
        match phase {
            Phase::Unconfigured => Err(CallError::NotReady),
            Phase::Draining | Phase::Closing | Phase::Stopped => Err(CallError::Draining),
            Phase::Warming | Phase::Ready if node.inspect().has_function(function) => Ok(()),
            Phase::Warming | Phase::Ready => Err(CallError::UnknownFunction(function.to_owned())),
        }
    }

    /// Waits for a sandbox as a call does, and then for any calls in it to end.
    pub(crate) async fn open(node: &Node<R>, function: &str) -> Result<Self, CallError> {
        loop {
            let mut session = Self::queue(node, function).await?;
            let Assignment { call, instance, .. } = &session.assignment;
            // Two sessions in a concurrent sandbox would wait for each other.
            if !instance.spoil() || instance.sandbox().has_exited() {
                continue;
            }
            while !node.make_exclusive(*call) {
                sleep(POLL_INTERVAL).await;
            }
            session.is_alone = true;
            let log = instance.history().log().for_call(None);
            instance.sandbox().switch_log(log, false);
            return Ok(session);
        }
    }

    async fn queue(node: &Node<R>, function: &str) -> Result<Self, CallError> {
        let arrival = Arrival {
            function,
            parent: None,
            request: Request {
                payload_bytes: 0,
                queued_bytes: 0,
                route: stable_hash("exec"),
            },
            entry: Entry::Exec,
            age: Duration::ZERO,
        };
        let timeline = &mut Timeline::new(CallId::new(), Instant::now());
        let queued = QueuedCall::new(node, timeline, &arrival)?;
        let Verdict::Run(assignment) = queued.verdict().await? else {
            unreachable!("a command is never offered to peers");
        };
        Ok(Self {
            node: node.clone(),
            assignment,
            is_alone: false,
        })
    }

    pub(crate) fn sandbox(&self) -> &R::Sandbox {
        self.assignment.instance.sandbox()
    }
}

impl<R: Runtime> Drop for ExecSession<R> {
    fn drop(&mut self) {
        let release = Release {
            call: self.assignment.call,
            sandbox: self.assignment.sandbox,
            window: None,
            is_reusable: false,
            work: Work::Unrun,
        };
        if !self.is_alone {
            return self.node.release(release);
        }
        let (node, instance) = (self.node.clone(), self.assignment.instance.clone());
        tokio::spawn(async move {
            // Before its core goes to the next call.
            instance.sandbox().kill().await;
            node.release(release);
        });
    }
}
