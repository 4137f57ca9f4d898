//! Lets sandboxes finish what their calls left running, and puts off stopping them meanwhile.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use corelane_sandbox::Sandbox;
use corelane_scheduler::{
    CallId, Placement, SandboxId,
    background::{Action, Call, Pace},
};
use slotmap::SecondaryMap;
use tokio::time::sleep_until;

use super::{Node, dispatch::Slot, state::State};

/// A sandbox's CPU counter, which holds only if its latest call is still the same.
type Counters = SecondaryMap<SandboxId, (Option<CallId>, Duration)>;

impl Node {
    pub(crate) async fn review_background(self) {
        loop {
            let due = self.0.state.lock().background.poll_timeout();
            let Some(due) = due else {
                self.0.background_begun.notified().await;
                continue;
            };
            sleep_until(self.0.origin + due).await;
            let wanted = self.0.state.lock().to_measure(self.0.origin.elapsed());
            // It fails only for a sandbox that has died, which its own task reports.
            let read = |(id, call, sandbox): (_, _, Arc<Sandbox>)| {
                Some((id, (call, sandbox.cpu_time().ok()?)))
            };
            let counters = wanted.into_iter().filter_map(read).collect();
            self.update(|state| state.review_background(&counters));
        }
    }
}

impl State {
    /// Comes before the scheduler hears of the call's end, which may stop the sandbox.
    pub(super) fn open_window(&mut self, node: &Node, id: SandboxId, window: Duration) {
        let Some(slot) = self.sandboxes.get(id) else {
            return;
        };
        if self.background.is_empty() {
            node.0.background_begun.notify_one();
        }
        (self.background).handle_reply(self.now, id, slot.tenant, window);
        self.scheduler.set_working(id, true);
    }

    /// Puts off a stop if the sandbox may still have work, and says whether it has.
    pub(super) fn delay_stop(&mut self, id: SandboxId) -> bool {
        let is_delayed = self.background.has(id) && self.may_work(id);
        if is_delayed {
            self.rest(id);
            self.delayed_stops.push(id);
        }
        is_delayed
    }

    /// After every event.
    pub(super) fn follow_background(&mut self) {
        while let Some(action) = self.background.poll_action() {
            match action {
                Action::Pace(id, pace) => self.set_pace(id, pace),
                Action::End { sandbox, is_busy } => self.close_window(sandbox, is_busy),
            }
        }
        if self.delayed_stops.is_empty() {
            return;
        }
        for id in self.scheduler.blocking_stops(&self.delayed_stops) {
            self.tell(id, "a call needs this sandbox's room, so it stops now, with any work that it has left after its reply");
            self.stop_now(id);
        }
    }

    /// Whether no call waits for a start with this placement, as far as that shows.
    pub(super) fn is_warm_up(&self, placement: Placement) -> bool {
        placement == Placement::Shared && self.policy.strategy.pins()
    }

    fn set_pace(&mut self, id: SandboxId, pace: Pace) {
        if let Some(slot) = self
            .sandboxes
            .get_mut(id)
            .filter(|it| it.idle_pace.is_some())
        {
            slot.idle_pace = Some(pace);
            slot.apply_placement(&self.cpus, &mut self.writes);
        }
    }

    fn close_window(&mut self, id: SandboxId, is_busy: bool) {
        self.scheduler.set_working(id, false);
        if let Some(instance) = &self.sandboxes[id].instance {
            instance.parents.close_window();
            if is_busy && !instance.is_throttled_when_idle() {
                self.tell(
                    id,
                    "the time for work after a reply is over, and this sandbox was still at work",
                );
            }
        }
        match self.delayed_stops.contains(&id) {
            true => self.stop_now(id),
            false => self.set_pace(id, Pace::Frozen),
        }
    }

    fn tell(&self, id: SandboxId, notice: &str) {
        if let Some(instance) = &self.sandboxes[id].instance {
            instance.sandbox.log_notice(notice);
        }
    }

    /// One that is broken, forbidden or of a deleted function goes at once.
    fn may_work(&self, id: SandboxId) -> bool {
        self.sandboxes[id].instance.as_ref().is_some_and(|it| {
            let is_fit = !it.is_spoiled() && !it.sandbox.has_exited();
            is_fit && !it.is_outdated(&self.policy) && self.functions.contains_key(&it.key)
        })
    }

    fn to_measure(&self, now: Duration) -> Vec<(SandboxId, Option<CallId>, Arc<Sandbox>)> {
        let busy = self.background.wants_cores().then(|| self.busy_sandboxes());
        let ids = (self.background.to_measure(now)).chain(busy.into_iter().flatten());
        let handle = |id| {
            let slot: &Slot = self.sandboxes.get(id)?;
            Some((
                id,
                slot.latest_call,
                slot.instance.as_ref()?.sandbox.clone(),
            ))
        };
        ids.filter_map(handle).collect()
    }

    fn busy_sandboxes(&self) -> BTreeSet<SandboxId> {
        self.begun.values().map(|call| call.sandbox).collect()
    }

    fn review_background(&mut self, counters: &Counters) {
        let mut unfit = self.delayed_stops.clone();
        unfit.retain(|&id| !self.may_work(id));
        unfit.into_iter().for_each(|id| self.stop_now(id));

        let (busy, mut calls) = (self.busy_sandboxes(), Vec::new());
        for (id, slot) in &self.sandboxes {
            let counter = counters.get(id).filter(|it| it.0 == slot.latest_call);
            let cpu = counter.map(|it| it.1);
            if let Some((cpu, instance)) = cpu.zip(slot.instance.as_ref())
                && let Some(used) = self.background.handle_cpu(self.now, id, cpu)
            {
                self.scheduler.charge(id, used);
                instance.cpu_meter.lock().restart(cpu);
            }
            let is_starting = |it| slot.instance.is_none() && !self.is_warm_up(it);
            if let Some(placement) = slot
                .placement
                .filter(|&it| busy.contains(&id) || is_starting(it))
            {
                calls.push(Call {
                    sandbox: id,
                    tenant: slot.tenant,
                    placement,
                    cpu,
                });
            }
        }
        (self.background).review(self.now, self.scheduler.config(), &calls);
    }
}
