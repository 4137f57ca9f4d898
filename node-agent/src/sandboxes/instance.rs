//! A sandbox that is ready, as the calls in it see it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use corelane_model::{ContainerRuntime, NodePolicy, Revision, WhenIdle};
use corelane_scheduler::{CallKey, Usage};
use parking_lot::{Mutex, MutexGuard};
use tokio::time::timeout;

use super::{
    cpu_meter::{self, CpuMeter},
    parents::{ParentGuard, Parents},
    pause_meter::PauseMeter,
    protocol::Fault,
    runtime::Sandbox,
};
use crate::{
    common::{
        call::{Call, Head},
        error::{CallError, Root, Termination},
        headers::names::CALL_ID,
    },
    observe::History,
};

/// A crashing function may close its sockets a moment before it exits.
const EXIT_GRACE: Duration = Duration::from_secs(1);
/// Marking the end of a call's log would be much of the overhead of one this short.
const SHORT_CALL: Duration = Duration::from_millis(1);

pub(crate) struct Instance<S> {
    sandbox: Arc<S>,
    key: Arc<str>,
    revision: Arc<Revision>,
    permissions: Permissions,
    root: Root,
    history: Arc<History>,
    parents: Arc<Parents>,
    pauses: Mutex<PauseMeter>,
    cpu: Mutex<CpuMeter>,
    /// Whether a call has left it unfit for more, and perhaps spinning.
    is_spoiled: AtomicBool,
    /// Whether its last call took less than `SHORT_CALL`.
    was_brief: AtomicBool,
}

/// What the policy gave a sandbox when it started.
#[derive(Clone)]
pub(crate) struct Permissions {
    runtime: Option<ContainerRuntime>,
    allow_root: bool,
}

/// One call's presence in a sandbox.
pub(crate) struct Presence {
    _parent: ParentGuard,
    /// A concurrent sandbox's CPU counter when the call began.
    counter: Option<Duration>,
}

impl Permissions {
    pub(crate) fn new(policy: &NodePolicy, revision: &Revision) -> Self {
        Self {
            runtime: policy.runtime.clone(),
            allow_root: policy.allow_root.contains(&revision.namespace),
        }
    }

    pub(super) fn root(&self, is_asked: bool) -> Root {
        root(is_asked, self.allow_root)
    }

    pub(super) fn allows_root(&self) -> bool {
        self.allow_root
    }

    pub(super) fn runtime(&self) -> Option<&ContainerRuntime> {
        self.runtime.as_ref()
    }
}

fn root(is_asked: bool, is_allowed: bool) -> Root {
    match (is_asked, is_allowed) {
        (false, _) => Root::NotAsked,
        (true, false) => Root::Denied,
        (true, true) => Root::Granted,
    }
}

impl<S: Sandbox> Instance<S> {
    pub(super) fn new(
        sandbox: Arc<S>,
        key: Arc<str>,
        revision: Arc<Revision>,
        permissions: Permissions,
        root: Root,
        history: Arc<History>,
        parents: Arc<Parents>,
    ) -> Self {
        Self {
            cpu: Mutex::new(CpuMeter::new(&*sandbox)),
            sandbox,
            key,
            revision,
            permissions,
            root,
            history,
            parents,
            pauses: Mutex::default(),
            is_spoiled: false.into(),
            was_brief: false.into(),
        }
    }

    pub(crate) fn sandbox(&self) -> &Arc<S> {
        &self.sandbox
    }

    /// Its function's `namespace/name`.
    pub(crate) fn key(&self) -> &Arc<str> {
        &self.key
    }

    pub(crate) fn revision(&self) -> &Revision {
        &self.revision
    }

    pub(crate) fn history(&self) -> &Arc<History> {
        &self.history
    }

    pub(crate) fn pauses(&self) -> MutexGuard<'_, PauseMeter> {
        self.pauses.lock()
    }

    /// Whether it may serve several calls at once.
    pub(crate) fn is_concurrent(&self) -> bool {
        self.revision.concurrency > 1
    }

    pub(super) fn is_throttled_when_idle(&self) -> bool {
        self.revision.when_idle == WhenIdle::Throttled
    }

    /// Whether it would get another user or runtime if it were started anew, or not start at all.
    pub(crate) fn is_outdated(&self, policy: &NodePolicy) -> bool {
        let is_allowed = policy.allow_root.contains(&self.revision.namespace);
        self.root != root(self.root != Root::NotAsked, is_allowed)
            || self.permissions.runtime != policy.runtime
            || !policy.admits(&self.revision)
    }

    // A call in it.

    /// A call that `joins` finds others there. One that `has_window` may leave work behind.
    pub(crate) fn enter(
        &self,
        call: &Call,
        id: CallKey,
        joins: bool,
        has_window: bool,
    ) -> Presence {
        let works_between_calls = self.is_concurrent() || self.is_throttled_when_idle();
        let counter = works_between_calls.then(|| self.sandbox.cpu_time().ok());
        if let Some(counter) = counter.flatten().filter(|_| !joins) {
            self.discount_cpu(counter);
        }
        Presence {
            _parent: self.parents.add(call, id, has_window),
            counter: counter.flatten().filter(|_| self.is_concurrent()),
        }
    }

    pub(crate) async fn send(
        &self,
        mut call: Box<Call>,
        timeout: Duration,
    ) -> Result<(Head, S::Body), Fault> {
        if !self.sandbox.wake().await {
            return Err(Fault::Unsent(call));
        }
        // Nothing shows which of several calls printed a line or made a call, unless it says so.
        if self.is_concurrent() {
            call.request.headers_mut().insert(CALL_ID, call.id.into());
        } else {
            let log = self.history.log().for_call(Some(call.id));
            self.sandbox.switch_log(log, self.was_brief.load(Relaxed));
        }
        let (head, body) = self.sandbox.send(call, timeout).await?;
        if head.status.is_informational() {
            return Err(Fault::Broken("it tried to switch protocols".to_owned()));
        }
        if self.sandbox.is_broken_after(&head) {
            self.spoil();
        }
        Ok((head, body))
    }

    /// What the sandbox used during a call that ran for `run`, where that is worth measuring.
    pub(crate) fn measure_call(&self, presence: &Presence, run: Duration) -> Option<Usage> {
        let usage = (self.cpu.lock()).end_call(&*self.sandbox, run, presence.counter);
        self.was_brief.store(run < SHORT_CALL, Relaxed);
        if let Some(usage) = usage.filter(|_| run > cpu_meter::SHORTEST_WAIT) {
            self.history.note_run(run, usage);
        }
        usage
    }

    /// What it has used since it turned busy. `None` if it has died.
    pub(crate) fn measure(&self) -> Option<Usage> {
        let counters = cpu_meter::counters(&*self.sandbox)?;
        Some(self.cpu.lock().so_far(counters))
    }

    pub(crate) fn running_calls(&self) -> usize {
        self.parents.count()
    }

    /// What it has used up to `counter` belongs to no call that follows.
    pub(super) fn discount_cpu(&self, counter: Duration) {
        self.cpu.lock().restart(counter);
    }

    pub(super) fn close_window(&self, is_busy: bool) {
        self.parents.close_window();
        if is_busy && !self.is_throttled_when_idle() {
            self.sandbox.log_notice(
                "the time for work after a reply is over, and this sandbox was still at work",
            );
        }
    }

    // When things go wrong.

    pub(crate) fn is_fit(&self) -> bool {
        !self.is_spoiled() && !self.sandbox.has_exited()
    }

    pub(super) fn is_spoiled(&self) -> bool {
        self.is_spoiled.load(Relaxed)
    }

    /// Sees to it that it is killed, and not asked to stop, once its calls have ended. Says whether
    /// this is the first to do so.
    pub(crate) fn spoil(&self) -> bool {
        !self.is_spoiled.swap(true, Relaxed)
    }

    /// Spoils it, and ends it at once unless it is concurrent.
    pub(crate) async fn condemn(&self) {
        self.spoil();
        if !self.is_concurrent() {
            self.sandbox.kill().await;
        }
    }

    /// A failure that it survives is not what ends it.
    pub(crate) fn note_failure(&self, error: &CallError) {
        if !self.is_fit() {
            self.history.note_failure(error);
        }
    }

    /// For a sandbox whose reply broke off.
    pub(crate) async fn lives_on(&self) -> bool {
        timeout(EXIT_GRACE, self.sandbox.stopped()).await.is_err()
    }

    /// Works out why its reply broke off. This waits for containerd, so hold no core meanwhile.
    pub(crate) async fn diagnose(&self, symptom: String, lived_on: bool) -> CallError {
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
