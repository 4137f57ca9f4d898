//! Every sandbox of the node: where each runs, and what it may still do after a reply.

use std::{collections::BTreeSet, ops::Index, sync::Arc, time::Duration};

use corelane_model::Strategy;
use corelane_scheduler::{
    CallKey, Placement, RevisionId, SandboxId, Scheduler,
    background::{Action, Background, Call, Pace},
};
use slotmap::SecondaryMap;

use super::{
    borrowing::Borrower, cgroup_writer::CgroupWrites, cpus::Cpus, instance::Instance,
    runtime::Sandbox, slot::Slot,
};
use crate::{
    observe::{Histories, History, function_log::RevisionLog},
    pod::Cores,
};

pub(crate) struct Sandboxes<S> {
    slots: SecondaryMap<SandboxId, Slot<S>>,
    cpus: Cpus,
    writes: CgroupWrites<S>,
    histories: Histories,
    borrowers: Vec<(SandboxId, Borrower<S>)>,
    /// The windows for work after replies.
    background: Background,
    /// Those that the scheduler has given up, and that still have time to work. Oldest first.
    delayed_stops: Vec<SandboxId>,
}

/// A sandbox's CPU counter, which is read away from the lock.
pub(crate) struct CpuCounter<S> {
    id: SandboxId,
    /// The reading holds only if this is still the sandbox's latest.
    call: Option<CallKey>,
    sandbox: Arc<S>,
}

pub(crate) type CpuReadings = SecondaryMap<SandboxId, (Option<CallKey>, Duration)>;

impl<S: Sandbox> CpuCounter<S> {
    /// It leaves out sandboxes that have died, which their own tasks report.
    pub(crate) fn read_all(counters: Vec<Self>) -> CpuReadings {
        let read = |it: Self| Some((it.id, (it.call, it.sandbox.cpu_time().ok()?)));
        counters.into_iter().filter_map(read).collect()
    }
}

impl<S> Index<SandboxId> for Sandboxes<S> {
    type Output = Slot<S>;

    fn index(&self, id: SandboxId) -> &Slot<S> {
        &self.slots[id]
    }
}

impl<S: Sandbox> Sandboxes<S> {
    pub(crate) fn new(cores: Cores) -> Self {
        Self {
            slots: SecondaryMap::new(),
            cpus: Cpus::new(cores),
            writes: CgroupWrites::default(),
            histories: Histories::default(),
            borrowers: Vec::new(),
            background: Background::default(),
            delayed_stops: Vec::new(),
        }
    }

    pub(crate) fn get(&self, id: SandboxId) -> Option<&Slot<S>> {
        self.slots.get(id)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (SandboxId, &Slot<S>)> {
        self.slots.iter()
    }

    pub(crate) fn cpus(&self) -> &Cpus {
        &self.cpus
    }

    pub(crate) fn histories(&self) -> &Histories {
        &self.histories
    }

    pub(crate) fn set_cores(&mut self, cores: Cores) {
        self.cpus = Cpus::new(cores);
        for slot in self.slots.values() {
            slot.apply(&self.cpus, &mut self.writes);
        }
    }

    /// Ends each event, and gives the writes that it has led to.
    pub(crate) fn settle(&mut self, scheduler: &mut Scheduler) -> CgroupWrites<S> {
        for (_, borrower) in &mut self.borrowers {
            borrower.return_wanted_cores(scheduler, &self.cpus, &mut self.writes);
        }
        while let Some(action) = self.background.poll_action() {
            match action {
                Action::Pace(id, pace) => self.set_pace(id, pace),
                Action::End { sandbox, is_busy } => self.close_window(scheduler, sandbox, is_busy),
            }
        }
        if !self.delayed_stops.is_empty() {
            for id in scheduler.blocking_stops(&self.delayed_stops) {
                self.slots[id].log_notice(
                    "a call needs this sandbox's room, so it stops now, with any work that it \
                     has left after its reply",
                );
                self.stop_now(id);
            }
        }
        std::mem::take(&mut self.writes)
    }

    // A sandbox's life.

    pub(crate) fn begin_history(
        &mut self,
        now: Duration,
        revision: RevisionId,
        key: &Arc<str>,
        log: Arc<RevisionLog>,
    ) -> Arc<History> {
        self.histories.begin(now, revision, key, log)
    }

    pub(crate) fn insert(
        &mut self,
        now: Duration,
        id: SandboxId,
        slot: Slot<S>,
        strategy: Strategy,
    ) {
        if let Some(placement) = slot.placement().filter(|&it| !is_warm_up(it, strategy)) {
            self.background.handle_placed(now, id, placement);
        }
        self.slots.insert(id, slot);
    }

    /// Its program runs, and is not yet ready.
    pub(crate) fn note_running(&mut self, now: Duration, id: SandboxId, sandbox: Arc<S>) {
        if let Some(Placement::Core(home)) = self.slots[id].placement() {
            self.borrowers.push((id, Borrower::new(now, sandbox, home)));
        }
    }

    /// Only now and then, so that a stream of short calls does not move a start to and fro.
    pub(crate) fn lend_idle_cores(&mut self, now: Duration, scheduler: &Scheduler) {
        for (_, borrower) in &mut self.borrowers {
            borrower.borrow_idle_cores(now, scheduler, &self.cpus, &mut self.writes);
        }
    }

    pub(crate) fn set_ready(&mut self, id: SandboxId, instance: Arc<Instance<S>>) {
        self.borrowers.retain(|(it, _)| *it != id);
        self.slots[id].set_ready(instance);
        // It may have borrowed cores, and the node's may have changed while it started.
        self.apply(id);
    }

    pub(crate) fn run(&mut self, now: Duration, id: SandboxId, call: CallKey, at: Placement) {
        self.slots[id].set_latest_call(call);
        self.place(now, id, at);
    }

    pub(crate) fn pause(&mut self, now: Duration, id: SandboxId) {
        self.slots[id].pause(now);
        self.apply(id);
    }

    /// Thaws or moves a sandbox in the middle of its call.
    pub(crate) fn resume(&mut self, now: Duration, id: SandboxId, placement: Placement) {
        self.place(now, id, placement);
        if let Some(instance) = self.slots[id].instance() {
            instance.pauses().resume(now);
        }
    }

    /// Takes an idle sandbox off its core.
    pub(crate) fn freeze(&mut self, now: Duration, id: SandboxId) {
        if let Some(last) = self.slots[id].idle(now) {
            self.background.handle_idle(now, id, last);
            self.apply(id);
        }
    }

    /// Puts the stop off while the sandbox has time for work after a reply, and `may_work`.
    pub(crate) fn stop(
        &mut self,
        now: Duration,
        scheduler: &Scheduler,
        id: SandboxId,
        may_work: impl Fn(&Instance<S>) -> bool,
    ) {
        let slot = &self.slots[id];
        let (instance, history) = (slot.instance(), slot.history());
        let is_spoiled = instance.is_some_and(|it| it.is_spoiled());
        history.note_stop(now, scheduler.stop_cause(id), is_spoiled);
        if instance.is_some() {
            self.histories.note_lost(slot.revision(), history);
        }
        if self.background.has(id) && instance.is_some_and(|it| may_work(it)) {
            self.freeze(now, id);
            self.delayed_stops.push(id);
        } else {
            self.stop_now(id);
        }
    }

    pub(crate) fn remove(&mut self, now: Duration, id: SandboxId) {
        self.borrowers.retain(|(it, _)| *it != id);
        if let Some(slot) = self.slots.remove(id) {
            self.histories.note_gone(now, slot.history());
        }
    }

    fn place(&mut self, now: Duration, id: SandboxId, placement: Placement) {
        self.slots[id].place(placement);
        self.apply(id);
        self.background.handle_placed(now, id, placement);
    }

    fn apply(&mut self, id: SandboxId) {
        self.slots[id].apply(&self.cpus, &mut self.writes);
    }

    fn stop_now(&mut self, id: SandboxId) {
        self.background.remove(id);
        self.delayed_stops.retain(|&it| it != id);
        self.slots[id].stop();
    }

    // Work after replies.

    pub(crate) fn has_open_windows(&self) -> bool {
        !self.background.is_empty()
    }

    /// Comes before the scheduler hears of the call's end, which may stop the sandbox.
    pub(crate) fn open_window(
        &mut self,
        now: Duration,
        scheduler: &mut Scheduler,
        id: SandboxId,
        window: Duration,
    ) {
        let Some(slot) = self.slots.get(id) else {
            return;
        };
        if !self.background.has(id) {
            scheduler.set_working(id, true);
        }
        self.background.handle_reply(now, id, slot.tenant(), window);
    }

    fn close_window(&mut self, scheduler: &mut Scheduler, id: SandboxId, is_busy: bool) {
        scheduler.set_working(id, false);
        if let Some(instance) = self.slots[id].instance() {
            instance.close_window(is_busy);
        }
        match self.delayed_stops.contains(&id) {
            true => self.stop_now(id),
            false => self.set_pace(id, Pace::Frozen),
        }
    }

    fn set_pace(&mut self, id: SandboxId, pace: Pace) {
        if self.slots.get_mut(id).is_some_and(|it| it.set_pace(pace)) {
            self.apply(id);
        }
    }

    /// When the windows are next to be reviewed.
    pub(crate) fn next_review(&self) -> Option<Duration> {
        self.background.poll_timeout()
    }

    /// What that review needs read. `busy` are the sandboxes with calls in them.
    pub(crate) fn counters_to_read(
        &self,
        now: Duration,
        busy: impl FnOnce() -> BTreeSet<SandboxId>,
    ) -> Vec<CpuCounter<S>> {
        let busy = self.background.wants_cores().then(busy);
        let ids = (self.background.to_measure(now)).chain(busy.into_iter().flatten());
        let counter = |id| {
            let slot = self.slots.get(id)?;
            let (call, sandbox) = (slot.latest_call(), slot.instance()?.sandbox().clone());
            Some(CpuCounter { id, call, sandbox })
        };
        ids.filter_map(counter).collect()
    }

    pub(crate) fn review_windows(
        &mut self,
        now: Duration,
        scheduler: &mut Scheduler,
        readings: &CpuReadings,
        busy: &BTreeSet<SandboxId>,
        may_work: impl Fn(&Instance<S>) -> bool,
    ) {
        let mut unfit = self.delayed_stops.clone();
        unfit.retain(|&id| !self.slots[id].instance().is_some_and(|it| may_work(it)));
        unfit.into_iter().for_each(|id| self.stop_now(id));

        let (strategy, mut calls) = (scheduler.config().strategy, Vec::new());
        for (id, slot) in &self.slots {
            let reading = readings.get(id).filter(|it| it.0 == slot.latest_call());
            let cpu = reading.map(|it| it.1);
            if let Some((cpu, instance)) = cpu.zip(slot.instance())
                && let Some(used) = self.background.handle_cpu(now, id, cpu)
            {
                scheduler.charge(id, used);
                instance.discount_cpu(cpu);
            }
            let is_awaited = |it| slot.instance().is_none() && !is_warm_up(it, strategy);
            let placement = slot.placement();
            if let Some(placement) = placement.filter(|&it| busy.contains(&id) || is_awaited(it)) {
                calls.push(Call {
                    sandbox: id,
                    tenant: slot.tenant(),
                    placement,
                    cpu,
                });
            }
        }
        self.background.review(now, scheduler.config(), &calls);
    }
}

/// Whether no call waits for a start with this placement, as far as that shows.
fn is_warm_up(placement: Placement, strategy: Strategy) -> bool {
    placement == Placement::Shared && strategy.pins()
}
