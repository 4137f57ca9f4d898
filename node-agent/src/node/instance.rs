//! A sandbox that is ready for calls.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::Result;
use corelane_model::{ContainerRuntime, NodePolicy, Revision, WhenIdle};
use corelane_sandbox::Sandbox;
use corelane_scheduler::Usage;
use parking_lot::Mutex;
use tokio::time::timeout;

use crate::sandboxes::cpu_meter::{CpuMeter, SHORTEST_WAIT};
use crate::sandboxes::pause_meter::PauseMeter;
use crate::{
    common::{
        call::{Call, Head},
        error::{CallError, Root, Termination},
        headers::names::CALL_ID,
    },
    observe::History,
    sandboxes::parents::Parents,
    sandboxes::protocol::{Endpoint, Fault, ReplyBody},
};

/// A crashing function may close its sockets a moment before it exits.
const EXIT_GRACE: Duration = Duration::from_secs(1);
/// Marking the end of a call's log would be much of the overhead of one this short.
const SHORT_CALL: Duration = Duration::from_millis(1);

pub(super) struct Instance {
    pub(super) sandbox: Arc<Sandbox>,
    pub(super) key: Arc<str>,
    pub(super) revision: Arc<Revision>,
    pub(super) endpoint: Endpoint,
    pub(super) root: Root,
    pub(super) runtime: Option<ContainerRuntime>,
    pub(super) meter: Mutex<PauseMeter>,
    pub(super) cpu_meter: Mutex<CpuMeter>,
    pub(super) history: Arc<History>,
    pub(super) parents: Arc<Parents>,
    /// Whether a call has left it unfit for more, and perhaps spinning.
    pub(super) spoiled: AtomicBool,
    /// Whether its last call took less than `SHORT_CALL`.
    pub(super) was_brief: AtomicBool,
}

impl Instance {
    pub(super) async fn send(
        &self,
        mut call: Box<Call>,
        timeout: Duration,
    ) -> Result<(Head, ReplyBody), Fault> {
        #[cfg(feature = "stand-ins")]
        if call.request.headers().is_empty() {
            return Ok(crate::stand_in::answer().await);
        }
        if self.sandbox.wake().await.is_err() {
            return Err(Fault::Unsent(call));
        }
        // Nothing shows which of several calls printed a line or made a call, unless it says so.
        if self.is_shared() {
            call.request.headers_mut().insert(CALL_ID, call.id.into());
        } else {
            let is_hurried = self.was_brief.load(Ordering::Relaxed);
            self.sandbox
                .switch_log(self.history.log().for_call(Some(call.id)), is_hurried);
        }
        match self.endpoint.send(call, timeout).await? {
            (head, _) if head.status.is_informational() => {
                Err(Fault::Broken("it tried to switch protocols".to_owned()))
            }
            reply => Ok(reply),
        }
    }

    pub(super) fn note_run(&self, run: Duration, usage: Option<Usage>) {
        self.was_brief.store(run < SHORT_CALL, Ordering::Relaxed);
        if let Some(usage) = usage.filter(|_| run > SHORTEST_WAIT) {
            self.history.note_run(run, usage);
        }
    }

    /// A failure that it survives is not what ends it.
    pub(super) fn note_failure(&self, error: &CallError) {
        if self.is_spoiled() || self.sandbox.has_exited() {
            self.history.note_failure(error);
        }
    }

    /// Whether it may serve several calls at once.
    pub(super) fn is_shared(&self) -> bool {
        self.revision.concurrency > 1
    }

    pub(super) fn is_throttled_when_idle(&self) -> bool {
        self.revision.when_idle == WhenIdle::Throttled
    }

    /// Whether it would get another user or runtime if it started now, or not start at all.
    pub(super) fn is_outdated(&self, policy: &NodePolicy) -> bool {
        let is_allowed = policy.allow_root.contains(&self.revision.namespace);
        let wrong_root = match is_allowed {
            true => Root::Denied,
            false => Root::Granted,
        };
        self.root == wrong_root || self.runtime != policy.runtime || !policy.admits(&self.revision)
    }

    pub(super) fn is_spoiled(&self) -> bool {
        self.spoiled.load(Ordering::Relaxed)
    }

    /// Sees to it that it is killed, and not asked to stop, once its calls have ended.
    pub(super) fn spoil(&self) {
        self.spoiled.store(true, Ordering::Relaxed);
    }

    /// Spoils it, and ends it at once unless it is shared.
    pub(super) async fn condemn(&self) {
        self.spoil();
        if !self.is_shared() {
            self.sandbox.kill().await;
        }
    }

    /// For a sandbox whose reply broke off.
    pub(super) async fn lives_on(&self) -> bool {
        timeout(EXIT_GRACE, self.sandbox.stopped()).await.is_err()
    }

    /// Works out why its reply broke off. This waits for containerd, so hold no core meanwhile.
    pub(super) async fn diagnose(&self, symptom: String, lived_on: bool) -> CallError {
        let exit = self.sandbox.exited().await;
        if exit.out_of_memory {
            CallError::OutOfMemory(self.revision.memory)
        } else if lived_on && exit.is_sigkill() {
            CallError::BadReply(symptom)
        } else {
            CallError::Crashed(Termination(exit.code), self.root)
        }
    }
}
