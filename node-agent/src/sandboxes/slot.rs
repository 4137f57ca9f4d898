//! What the node's lock guards of one sandbox.

use std::{sync::Arc, time::Duration};

use corelane_sandbox::State;
use corelane_scheduler::{CallKey, Placement, RevisionId, background::Pace};
use tokio_util::sync::CancellationToken;

use super::{cgroup_writer::CgroupWrites, cpus::Cpus, instance::Instance, runtime::Sandbox};
use crate::observe::History;

/// A sandbox, from the decision to start it until it is gone.
pub(crate) struct Slot<S> {
    revision: RevisionId,
    tenant: u64,
    activity: Activity,
    /// `None` until it is ready.
    instance: Option<Arc<Instance<S>>>,
    /// The call that last turned it busy.
    latest_call: Option<CallKey>,
    history: Arc<History>,
    stop: CancellationToken,
}

/// Each holds the placement that the sandbox has, or last had.
#[derive(Clone, Copy)]
enum Activity {
    /// It is starting or in a call, or nothing has wanted its core since.
    Placed(Placement),
    /// Frozen in the middle of a call.
    Paused(Placement),
    /// Off its core between calls. Only work after a reply gives it a pace other than frozen.
    Idle(Placement, Pace),
}

impl<S: Sandbox> Slot<S> {
    pub(crate) fn new(
        revision: RevisionId,
        tenant: u64,
        placement: Placement,
        history: Arc<History>,
        stop: CancellationToken,
    ) -> Self {
        Self {
            revision,
            tenant,
            activity: Activity::Placed(placement),
            instance: None,
            latest_call: None,
            history,
            stop,
        }
    }

    pub(crate) fn revision(&self) -> RevisionId {
        self.revision
    }

    pub(super) fn tenant(&self) -> u64 {
        self.tenant
    }

    pub(crate) fn instance(&self) -> Option<&Arc<Instance<S>>> {
        self.instance.as_ref()
    }

    pub(crate) fn latest_call(&self) -> Option<CallKey> {
        self.latest_call
    }

    pub(crate) fn history(&self) -> &Arc<History> {
        &self.history
    }

    /// `None` while it is idle or paused.
    pub(crate) fn placement(&self) -> Option<Placement> {
        match self.activity {
            Activity::Placed(placement) => Some(placement),
            Activity::Paused(_) | Activity::Idle(..) => None,
        }
    }

    pub(super) fn set_ready(&mut self, instance: Arc<Instance<S>>) {
        self.instance = Some(instance);
    }

    pub(super) fn set_latest_call(&mut self, call: CallKey) {
        self.latest_call = Some(call);
    }

    pub(super) fn place(&mut self, placement: Placement) {
        self.activity = Activity::Placed(placement);
    }

    /// While it is frozen, the clock of its call stands still.
    pub(super) fn pause(&mut self, now: Duration) {
        if let Activity::Placed(last) = self.activity {
            self.activity = Activity::Paused(last);
        }
        if let Some(instance) = &self.instance {
            instance.pauses().pause(now);
        }
    }

    /// Gives the placement that it loses, unless it was idle already.
    pub(super) fn idle(&mut self, now: Duration) -> Option<Placement> {
        let (Activity::Placed(last) | Activity::Paused(last)) = self.activity else {
            return None;
        };
        self.pause(now);
        self.activity = Activity::Idle(last, Pace::Frozen);
        Some(last)
    }

    /// Says whether it is idle, which alone has a pace.
    pub(super) fn set_pace(&mut self, new: Pace) -> bool {
        let Activity::Idle(_, pace) = &mut self.activity else {
            return false;
        };
        *pace = new;
        true
    }

    /// Asks for the cgroup that its activity calls for.
    pub(super) fn apply(&self, cpus: &Cpus, writes: &mut CgroupWrites<S>) {
        let Some(instance) = &self.instance else {
            return;
        };
        let running = |placement| State::Running(cpus.set(placement));
        let state = match self.activity {
            Activity::Placed(placement) => running(placement),
            Activity::Idle(_, Pace::Running(core)) => running(Placement::Core(core)),
            Activity::Idle(_, Pace::Throttled) if instance.sandbox().can_throttle() => {
                State::Throttled
            }
            // Frozen, it would pass for quiet and lose its work.
            Activity::Idle(last, Pace::Throttled) => running(last),
            Activity::Idle(_, Pace::Frozen) if instance.is_throttled_when_idle() => {
                State::Throttled
            }
            Activity::Idle(_, Pace::Frozen) | Activity::Paused(_) => State::Frozen,
        };
        writes.want(instance.sandbox(), state);
    }

    /// Tells its task to end it.
    pub(super) fn stop(&self) {
        if let Some(instance) = self.instance.as_ref().filter(|it| it.is_spoiled()) {
            let sandbox = instance.sandbox().clone();
            tokio::spawn(async move { sandbox.kill().await });
        }
        self.stop.cancel();
    }

    pub(super) fn log_notice(&self, notice: &str) {
        if let Some(instance) = &self.instance {
            instance.sandbox().log_notice(notice);
        }
    }
}
