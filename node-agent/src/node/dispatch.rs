//! Carries out the scheduler's actions.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use corelane_model::stable_hash;
use corelane_sandbox::State as SandboxState;
use corelane_scheduler::{
    Action, CallId, Placement, RevisionId, SandboxId,
    background::{self, Pace},
};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{
    Node,
    in_flight::{Badge, Begun, Clock},
    instance::Instance,
    launch::{self, Launch},
    state::{Cpus, State},
};
use crate::sandboxes::cgroup_writer::CgroupWrites;
use crate::sandboxes::cpu_meter;
use crate::{common::error::CallError, mesh::Remote, observe::History, sandboxes::protocol};

/// A call that waits for its turn.
pub(super) struct Waiter {
    pub(super) badge: Badge,
    pub(super) function: Arc<str>,
    pub(super) arrival: Duration,
    /// How long it had waited by then, here or on another node.
    pub(super) age: Duration,
    pub(super) turn: VerdictSender,
}

pub(super) type VerdictSender = oneshot::Sender<Result<Verdict, CallError>>;

/// How a call's wait ends.
pub(super) enum Verdict {
    Run(Turn),
    /// It is in no queue, and this peer has agreed to take it.
    Move(Remote),
    /// It was held aside, and no peer has taken it.
    Keep,
}

/// A sandbox and a core, for one call.
pub(super) struct Turn {
    pub(super) call: CallId,
    pub(super) sandbox: SandboxId,
    pub(super) instance: Arc<Instance>,
    pub(super) core: Option<u32>,
    /// How many cores it shares with other calls, if it has none to itself.
    pub(super) shared_cores: Option<usize>,
    pub(super) timeout: Duration,
    /// How long the sandbox may work after the reply, if at all.
    pub(super) window: Option<Duration>,
    pub(super) clock: Clock,
    /// Whether it finds other calls in the sandbox.
    pub(super) joins: bool,
}

/// A sandbox, from the decision to start it until it is gone.
pub(super) struct Slot {
    pub(super) function: RevisionId,
    pub(super) tenant: u64,
    /// `None` while it is idle or paused.
    pub(super) placement: Option<Placement>,
    last_placement: Placement,
    /// `None` unless it has lost its placement between calls.
    pub(super) idle_pace: Option<Pace>,
    /// `None` until it listens.
    pub(super) instance: Option<Arc<Instance>>,
    /// The call that last turned it busy.
    pub(super) latest_call: Option<CallId>,
    stop: CancellationToken,
    pub(super) history: Arc<History>,
}

impl Slot {
    pub(super) fn apply_placement(&self, cpus: &Cpus, writes: &mut CgroupWrites) {
        let Some(instance) = &self.instance else {
            return;
        };
        let state = match (self.placement, self.idle_pace) {
            (Some(placement), _) => SandboxState::Running(cpus.set(placement)),
            (_, Some(Pace::Running(core))) => {
                SandboxState::Running(cpus.set(Placement::Core(core)))
            }
            (_, Some(Pace::Throttled)) if instance.sandbox.can_throttle() => {
                SandboxState::Throttled
            }
            // Frozen, it would pass for quiet and lose its work.
            (_, Some(Pace::Throttled)) => SandboxState::Running(cpus.set(self.last_placement)),
            (_, Some(Pace::Frozen)) if instance.is_throttled_when_idle() => SandboxState::Throttled,
            (_, Some(Pace::Frozen) | None) => SandboxState::Frozen,
        };
        writes.want(&instance.sandbox, state);
    }
}

impl State {
    pub(super) fn dispatch(&mut self, node: &Node) {
        while let Some(action) = self.scheduler.poll_action() {
            match action {
                Action::Prepare { revision: function } => self.prepare(node, function),
                Action::Start {
                    sandbox,
                    revision: function,
                    placement,
                } => self.start(node, sandbox, function, placement),
                Action::Run {
                    call,
                    sandbox,
                    placement,
                    cold_start,
                } => self.run(call, sandbox, placement, cold_start),
                Action::Join {
                    call,
                    sandbox,
                    cold_start,
                } => self.give_turn(call, sandbox, cold_start),
                Action::Freeze { sandbox } => self.rest(sandbox),
                Action::Pause { sandbox } => self.pause(sandbox),
                Action::Resume { sandbox, placement } => self.resume(sandbox, placement),
                Action::Measure { sandbox } => self.measure(node, sandbox),
                Action::Stop { sandbox } => self.stop(sandbox),
                Action::Refuse { call, refusal } => self.refuse(call, refusal),
            }
        }
    }

    fn prepare(&mut self, node: &Node, function: RevisionId) {
        if self.is_refused(function) {
            return self.scheduler.handle_prepared(self.now, function, false);
        }
        if let Some(deployed) = self.revisions.get(function) {
            let prepare = launch::prepare_image(node.clone(), function, deployed.revision.clone());
            let retired = deployed.retired.token().clone();
            tokio::spawn(retired.run_until_cancelled_owned(prepare));
        }
    }

    fn start(&mut self, node: &Node, id: SandboxId, function: RevisionId, placement: Placement) {
        let deployed = self.revisions.get(function);
        let deployed = deployed.filter(|it| it.refusal.is_none());
        let Some((deployed, image)) = deployed.and_then(|it| Some((it, it.image.clone()?))) else {
            // The event that asked for this start went on to retire or refuse the revision.
            return self.scheduler.handle_lost(self.now, id);
        };
        let stop = CancellationToken::new();
        let log = node
            .observer()
            .log()
            .for_revision(&deployed.revision, protocol::log_marker(&deployed.revision));
        let history = (self.histories).begin(self.now, function, &deployed.key, log);
        let launch = Launch {
            node: node.clone(),
            id,
            function,
            key: deployed.key.clone(),
            revision: deployed.revision.clone(),
            image,
            allow_root: self
                .policy
                .allow_root
                .contains(&deployed.revision.namespace),
            runtime: self.policy.runtime.clone(),
            cpus: self.cpus.set(placement),
            history: history.clone(),
            tokens: Default::default(),
            retired: deployed.retired.token().clone(),
            stop: stop.clone(),
        };
        tokio::spawn(launch.live());
        let slot = Slot {
            function,
            tenant: stable_hash(&deployed.revision.namespace),
            placement: Some(placement),
            last_placement: placement,
            idle_pace: None,
            instance: None,
            latest_call: None,
            stop,
            history,
        };
        self.sandboxes.insert(id, slot);
        if !self.is_warm_up(placement) {
            self.background.handle_placed(self.now, id, placement);
        }
    }

    fn run(&mut self, call: CallId, id: SandboxId, placement: Placement, cold: Option<Duration>) {
        self.sandboxes[id].latest_call = Some(call);
        self.occupy(id, placement);
        self.give_turn(call, id, cold);
    }

    fn occupy(&mut self, id: SandboxId, placement: Placement) {
        let slot = &mut self.sandboxes[id];
        (slot.placement, slot.last_placement) = (Some(placement), placement);
        slot.idle_pace = None;
        slot.apply_placement(&self.cpus, &mut self.writes);
        self.background.handle_placed(self.now, id, placement);
    }

    /// Takes an idle sandbox off its core.
    pub(super) fn rest(&mut self, id: SandboxId) {
        let slot = &mut self.sandboxes[id];
        if slot.idle_pace.is_none() {
            slot.idle_pace = Some(Pace::Frozen);
            (self.background).handle_idle(self.now, id, slot.last_placement);
            self.pause(id);
        }
    }

    /// While it is frozen, the clock of its call stands still.
    fn pause(&mut self, id: SandboxId) {
        let slot = &mut self.sandboxes[id];
        slot.placement = None;
        slot.apply_placement(&self.cpus, &mut self.writes);
        if let Some(instance) = &slot.instance {
            instance.meter.lock().pause(self.now);
        }
    }

    /// Thaws or moves a sandbox in the middle of its call.
    fn resume(&mut self, id: SandboxId, placement: Placement) {
        self.occupy(id, placement);
        if let Some(instance) = &self.sandboxes[id].instance {
            instance.meter.lock().resume(self.now);
        }
    }

    fn give_turn(&mut self, call: CallId, id: SandboxId, cold: Option<Duration>) {
        let slot = &self.sandboxes[id];
        let (Some(instance), Some(placement), Some(waiter)) = (
            slot.instance.clone(),
            slot.placement,
            self.waiters.remove(&call),
        ) else {
            unreachable!("the scheduler runs only waiting calls, and only in thawed sandboxes");
        };
        let joins = slot.latest_call != Some(call);
        let mut meter = instance.meter.lock();
        let clock = Clock {
            queue: (self.now - waiter.arrival + waiter.age)
                .saturating_sub(cold.unwrap_or_default()),
            cold_start: cold,
            began: self.now,
            paused_before: meter.resume(self.now),
        };
        if !joins {
            meter.forget_pauses();
        }
        drop(meter);
        let latest = self.revisions.get(slot.function);
        let timeout = latest.map_or(&instance.revision, |it| &it.revision).timeout;
        let has_window = self.policy.strategy.allows_background_work();
        let turn = Turn {
            call,
            sandbox: id,
            core: self.cpus.core(placement),
            shared_cores: (placement == Placement::Shared).then(|| self.cpus.count()),
            timeout,
            window: has_window.then(|| timeout.min(background::WINDOW)),
            clock,
            joins,
            instance,
        };
        // A caller withdraws under this lock before it drops its end.
        let _ = waiter.turn.send(Ok(Verdict::Run(turn)));
        self.tally.began += 1;
        if let Some(deployed) = self.revisions.get_mut(slot.function) {
            deployed.calls += 1;
        }
        let begun = Begun {
            badge: waiter.badge,
            function: waiter.function,
            sandbox: id,
            clock,
        };
        self.begun.insert(call, begun);
    }

    fn measure(&self, node: &Node, id: SandboxId) {
        let slot = &self.sandboxes[id];
        let Some(instance) = slot.instance.clone() else {
            return;
        };
        let (node, call) = (node.clone(), slot.latest_call);
        tokio::spawn(async move {
            // It fails only for a sandbox that has died, whose call is about to end.
            let Some(counters) = cpu_meter::counters(&instance.sandbox) else {
                return;
            };
            let usage = instance.cpu_meter.lock().so_far(counters);
            node.update(|state| {
                if state
                    .sandboxes
                    .get(id)
                    .is_some_and(|slot| slot.latest_call == call)
                {
                    state.scheduler.handle_cpu(state.now, id, usage);
                }
            });
        });
    }

    /// A busy one is replaced when its call ends.
    pub(super) fn replace_if_outdated(&mut self, id: SandboxId) {
        let instance = self.sandboxes[id].instance.as_ref();
        if instance.is_some_and(|instance| instance.is_outdated(&self.policy)) {
            self.scheduler.handle_lost(self.now, id);
        }
    }

    fn stop(&mut self, id: SandboxId) {
        match self.sandboxes.get(id) {
            Some(slot) => {
                let is_spoiled = slot.instance.as_ref().is_some_and(|it| it.is_spoiled());
                slot.history
                    .note_stop(self.now, self.scheduler.stop_cause(id), is_spoiled);
                if slot.instance.is_some() {
                    self.histories.note_lost(slot.function, &slot.history);
                }
                let function = slot.function;
                if !self.delay_stop(id) {
                    self.stop_now(id);
                }
                self.note_change(function);
            }
            None => self.scheduler.handle_gone(self.now, id),
        }
    }

    pub(super) fn stop_now(&mut self, id: SandboxId) {
        self.background.remove(id);
        self.delayed_stops.retain(|&it| it != id);
        let slot = &self.sandboxes[id];
        if let Some(instance) = slot.instance.clone().filter(|it| it.is_spoiled()) {
            tokio::spawn(async move { instance.sandbox.kill().await });
        }
        slot.stop.cancel();
    }
}
