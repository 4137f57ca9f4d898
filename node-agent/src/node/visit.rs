//! A sandbox that is taken for a command, by way of the queue, and serves no call afterwards.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use anyhow::Result;
use corelane_model::stable_hash;
use corelane_sandbox::Sandbox;
use corelane_scheduler::Request;
use tokio::time::{Instant, sleep};

use super::{
    Node,
    dispatch::Verdict,
    instance::Instance,
    place::{Entry, Place},
};
use crate::{
    common::{call::CallId, error::CallError, phase::Phase},
    observe::Timeline,
};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Holds a turn. On drop it discards the sandbox, and teaches the scheduler nothing.
pub(crate) struct Visit {
    node: Node,
    call: corelane_scheduler::CallId,
    instance: Arc<Instance>,
    is_alone: bool,
}

impl Node {
    /// Whether a visit could be made here. It never moves to a peer.
    pub(crate) fn check_visit(&self, function: &str) -> Result<(), CallError> {
        let state = self.0.state.lock();
        match state.current_phase() {
            Phase::Unconfigured => Err(CallError::NotReady),
            Phase::Draining | Phase::Closing | Phase::Stopped => Err(CallError::Draining),
            _ if state.functions.contains_key(function) => Ok(()),
            _ => Err(CallError::UnknownFunction(function.to_owned())),
        }
    }

    /// Waits for a turn as a call does, and then for any calls in that sandbox to end.
    pub(crate) async fn visit(&self, function: &str) -> Result<Visit, CallError> {
        loop {
            let mut visit = self.take_turn(function).await?;
            let Instance {
                sandbox, spoiled, ..
            } = &*visit.instance;
            // Two visits to a shared sandbox would wait for each other.
            if spoiled.swap(true, Relaxed) || sandbox.has_exited() {
                continue;
            }
            while !self.update(|state| state.scheduler.make_exclusive(state.now, visit.call)) {
                sleep(POLL_INTERVAL).await;
            }
            visit.is_alone = true;
            sandbox.switch_log(visit.instance.history.log().for_call(None), false);
            return Ok(visit);
        }
    }

    async fn take_turn(&self, function: &str) -> Result<Visit, CallError> {
        let request = Request {
            payload_bytes: 0,
            queued_bytes: 0,
            route: stable_hash("exec"),
        };
        let timeline = &mut Timeline::new(CallId::new(), Instant::now());
        let (entry, age) = (Entry::Visit, Duration::ZERO);
        let place = Place::take(self, timeline, function, None, request, entry, age)?;
        let Verdict::Run(turn) = place.wait().await? else {
            unreachable!("a visit is never offered to peers");
        };
        Ok(Visit {
            node: self.clone(),
            call: turn.call,
            instance: turn.instance,
            is_alone: false,
        })
    }
}

impl Visit {
    pub(crate) fn sandbox(&self) -> &Sandbox {
        &self.instance.sandbox
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        let (node, call) = (self.node.clone(), self.call);
        let finish = move || {
            node.update(|state| {
                state.end_turn(call);
                state.scheduler.handle_unrun(state.now, call, false);
            });
        };
        if !self.is_alone {
            return finish();
        }
        let sandbox = self.instance.sandbox.clone();
        tokio::spawn(async move {
            // Before its core goes to the next call.
            sandbox.kill().await;
            finish();
        });
    }
}
