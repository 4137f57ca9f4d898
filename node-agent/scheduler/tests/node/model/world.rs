//! Runs calls' scripts on a node, in ticks. Sandboxes share a core equally, and so do a sandbox's
//! calls. Times are in milliseconds.
//!
//! A tick looks only at what is on a core, so a long queue costs it nothing.

use std::borrow::Borrow;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use corelane_scheduler::*;
use slotmap::SecondaryMap;

use super::node::{Node, State};

pub(crate) const TICK: u64 = 5;

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Wait(u64),
    Spin(u64),
    /// Makes a call, and goes on.
    Send(RevisionId, Vec<Step>),
    /// Waits for the calls that it has made.
    Collect,
}

/// The script of a call that waits for so long, and then computes for so long.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Work(pub(crate) u64, pub(crate) u64);

impl IntoIterator for Work {
    type Item = Step;
    type IntoIter = std::iter::Skip<std::array::IntoIter<Step, 2>>;

    /// Any first step takes a tick, so a wait of nothing is left out.
    fn into_iter(self) -> Self::IntoIter {
        let steps = [Step::Wait(self.0), Step::Spin(self.1)];
        steps.into_iter().skip(usize::from(self.0 == 0))
    }
}

/// The script of a call that calls each of `below` in turn, the last of which does `last`.
pub(crate) fn chain(below: &[RevisionId], last: Step) -> Vec<Step> {
    match below.split_first() {
        None => vec![last],
        Some((&next, rest)) => vec![Step::Send(next, chain(rest, last)), Step::Collect],
    }
}

pub(crate) trait Script: IntoIterator<Item: Borrow<Step>> {}

impl<T: IntoIterator<Item: Borrow<Step>>> Script for T {}

/// A call that has not ended.
struct Call {
    function: RevisionId,
    parent: Option<CallKey>,
    children: Vec<CallKey>,
    script: VecDeque<Step>,
    /// Of its present step.
    progress: f64,
    cpu: f64,
}

/// A sandbox's counters, since it turned busy.
#[derive(Clone, Copy, Default)]
struct Counters {
    cpu: f64,
    /// Ready to run while others did.
    delay: f64,
}

pub(crate) struct World {
    pub(crate) node: Node,
    /// How long a start takes, but for the functions in `start_times`.
    pub(crate) cold_start: u64,
    pub(crate) start_times: BTreeMap<RevisionId, u64>,
    /// How many busy processes that are no sandboxes each core also runs.
    pub(crate) other_processes: usize,
    pub(crate) measures_delay: bool,
    /// A function whose image never comes.
    pub(crate) absent: Option<RevisionId>,
    starts_compute: bool,
    stop_time: u64,
    time_limit: Duration,
    calls: SecondaryMap<CallKey, Call>,
    /// The function and the CPU time of each call that has ended.
    ended: BTreeMap<CallKey, (RevisionId, f64)>,
    counters: SecondaryMap<SandboxId, Counters>,
    /// The sandboxes that are starting or stopping, and since when.
    changing: BTreeMap<SandboxId, u64>,
}

impl World {
    /// Starts and stops are free, so that a test can expect exact times.
    pub(crate) fn new(config: Config) -> Self {
        Self {
            node: Node::new(config),
            cold_start: 0,
            start_times: BTreeMap::new(),
            other_processes: 0,
            measures_delay: true,
            absent: None,
            starts_compute: false,
            stop_time: 0,
            time_limit: Duration::from_secs(3600),
            calls: SecondaryMap::new(),
            ended: BTreeMap::new(),
            counters: SecondaryMap::new(),
            changing: BTreeMap::new(),
        }
    }

    /// A start competes for its core for 50 ms, a stop takes a tick, and the kernel tells of no
    /// delay. A run fails before the default `max_wait` could hide a deadlock.
    pub(crate) fn with_overheads(config: Config) -> Self {
        Self {
            cold_start: 50,
            starts_compute: true,
            measures_delay: false,
            stop_time: TICK,
            time_limit: Duration::from_secs(200),
            ..Self::new(config)
        }
    }

    /// A function that takes one unit of memory, and makes no calls.
    pub(crate) fn add(&mut self, tenant: u64, pausable: bool) -> RevisionId {
        self.add_with(|it| (it.tenant, it.pausable, it.may_call) = (tenant, pausable, false))
    }

    /// By default it has a name of its own, takes one unit of memory and may make calls.
    pub(crate) fn add_with(&mut self, change: impl FnOnce(&mut RevisionSpec)) -> RevisionId {
        let mut spec = RevisionSpec {
            memory: 1,
            name: self.node.specs.len() as u64,
            may_call: true,
            ..RevisionSpec::default()
        };
        change(&mut spec);
        let function = self.node.add_spec(spec);
        self.answer();
        function
    }

    /// A function that has had one such call.
    pub(crate) fn known(&mut self, tenant: u64, work: Work) -> RevisionId {
        let function = self.add(tenant, true);
        self.time(function, work);
        function
    }

    pub(crate) fn tell(&mut self, event: impl FnOnce(&mut Scheduler, Duration)) {
        self.node.tell(event);
        self.answer();
    }

    pub(crate) fn configure(&mut self, config: Config) {
        self.node.configure(config);
        self.answer();
    }

    pub(crate) fn send(&mut self, function: RevisionId, script: impl Script) -> CallKey {
        self.request(function, Request::default(), script)
    }

    pub(crate) fn request(
        &mut self,
        function: RevisionId,
        request: Request,
        script: impl Script,
    ) -> CallKey {
        let call = self.node.request(function, request);
        self.open(call, function, None, script);
        call
    }

    /// Its caller leaves. If it has begun, it runs on.
    pub(crate) fn abandon(&mut self, call: CallKey) {
        if self.node.waiting.remove(&call).is_some() {
            self.close(call);
        }
        self.tell(|it, now| it.handle_abandoned(now, call));
    }

    /// Ends a call before its time, and then its children.
    pub(crate) fn abort(&mut self, call: CallKey) {
        self.end(call, false);
    }

    /// Lets a call end well before its time.
    pub(crate) fn cut_short(&mut self, call: CallKey) {
        self.end(call, true);
    }

    /// Takes back a call that was given a sandbox, and never reached it.
    pub(crate) fn withdraw(&mut self, call: CallKey) {
        self.close(call);
        self.node.withdraw(call, true);
        self.answer();
    }

    pub(crate) fn run(&mut self, millis: u64) {
        (0..millis / TICK).for_each(|_| self.tick(TICK));
    }

    pub(crate) fn tick(&mut self, millis: u64) {
        let sandboxes = &self.node.sandboxes;
        assert!(
            self.node.now < self.time_limit,
            "it never ends: {sandboxes:?}"
        );
        let stepping = self.work(millis as f64);
        self.node.wait(millis);
        self.answer();
        stepping.into_iter().for_each(|call| self.step(call));
    }

    /// Runs until the call has finished, and says how long after its arrival that was.
    pub(crate) fn response(&mut self, call: CallKey) -> u64 {
        while !self.is_over(call) {
            self.tick(TICK);
        }
        let record = &self.node.records[&call];
        (record.end.expect("it was refused") - record.arrival).as_millis() as u64
    }

    /// The response time of a new call.
    pub(crate) fn time(&mut self, function: RevisionId, script: impl Script) -> u64 {
        let call = self.send(function, script);
        self.response(call)
    }

    /// Runs until every call has ended, and says how long that took.
    pub(crate) fn drain(&mut self) -> u64 {
        let began = self.now();
        while self.unfinished() > 0 {
            self.tick(TICK);
        }
        self.now() - began
    }

    pub(crate) fn now(&self) -> u64 {
        self.node.now.as_millis() as u64
    }

    pub(crate) fn unfinished(&self) -> usize {
        self.calls.len()
    }

    pub(crate) fn open_calls(&self) -> Vec<CallKey> {
        self.calls.keys().collect()
    }

    /// Whether it has finished, or never will.
    pub(crate) fn is_over(&self, call: CallKey) -> bool {
        !self.calls.contains_key(call)
    }

    pub(crate) fn has_finished(&self, call: CallKey) -> bool {
        self.node.records[&call].end.is_some()
    }

    pub(crate) fn pauses(&self) -> usize {
        self.node.count(|it| matches!(it, Action::Pause { .. }))
    }

    pub(crate) fn cpu(&self, call: CallKey) -> f64 {
        (self.calls.get(call)).map_or_else(|| self.ended[&call].1, |it| it.cpu)
    }

    pub(crate) fn cpu_of(&self, function: RevisionId) -> f64 {
        let open = self.calls.values().map(|it| (it.function, it.cpu));
        let all = open.chain(self.ended.values().copied());
        all.filter(|it| it.0 == function).map(|it| it.1).sum()
    }

    /// The first of its chain that is still open.
    pub(crate) fn root(&self, call: CallKey) -> CallKey {
        let parent = self.calls[call].parent.filter(|&it| !self.is_over(it));
        parent.map_or(call, |it| self.root(it))
    }

    /// Deals out the cores' time, and gives the calls whose scripts can then go on.
    fn work(&mut self, millis: f64) -> Vec<CallKey> {
        let mut loads = vec![self.other_processes; self.node.config.cores];
        let mut running = Vec::new();
        for (id, sandbox) in self.node.on_cores() {
            let spins = |it: &&CallKey| self.calls[**it].is_spinning();
            let spinning = sandbox.calls.iter().filter(spins).count();
            let core = match sandbox.placement {
                Placement::Core(core) => core % loads.len(),
                Placement::Shared => (0..loads.len()).min_by_key(|&it| loads[it]).unwrap_or(0),
            };
            let is_starting = sandbox.state == State::Starting;
            loads[core] += usize::from(spinning > 0 || is_starting && self.starts_compute);
            running.push((id, &sandbox.calls, core, spinning));
        }
        let mut stepping = Vec::new();
        for (sandbox, calls, core, spinning) in running {
            let cpu = millis / loads[core].max(1) as f64;
            if spinning > 0 {
                self.counters[sandbox].cpu += cpu;
                self.counters[sandbox].delay += millis - cpu;
            }
            for &id in calls {
                let call = &mut self.calls[id];
                if call.is_spinning() {
                    call.progress += cpu / spinning as f64;
                    call.cpu += cpu / spinning as f64;
                } else {
                    call.progress += millis;
                }
                if !call.is_within_step() {
                    stepping.push(id);
                }
            }
        }
        stepping
    }

    fn step(&mut self, id: CallKey) {
        while let Some(call) = self.calls.get(id) {
            let collects = matches!(call.script.front(), Some(Step::Collect));
            if call.is_within_step() || collects && !call.children.is_empty() {
                return;
            }
            self.calls[id].progress = 0.0;
            match self.calls[id].script.pop_front() {
                None => self.end(id, true),
                Some(Step::Send(function, script)) => {
                    let child = self.node.call_from(id, function);
                    self.calls[id].children.push(child);
                    self.open(child, function, Some(id), script);
                }
                Some(_) => {}
            }
        }
    }

    /// Answers the actions that ask for it, and ends the starts and stops that are due.
    fn answer(&mut self) {
        loop {
            if let Some(action) = self.node.next_action() {
                self.answer_one(action);
            } else if let Some((&id, _)) = self.changing.iter().find(|it| self.is_due(*it)) {
                self.changing.remove(&id);
                match self.node.sandboxes[&id].state {
                    State::Starting => self.node.ready(id),
                    _ => self.node.gone(id),
                }
            } else {
                return;
            }
        }
    }

    fn answer_one(&mut self, action: Action) {
        match action {
            Action::Prepare { revision } if self.absent == Some(revision) => {}
            Action::Prepare { revision } => self.node.prepared(revision, true),
            Action::Stop { sandbox } if self.stop_time == 0 => self.node.gone(sandbox),
            Action::Start { sandbox, .. } | Action::Stop { sandbox } => {
                self.changing.insert(sandbox, self.now());
            }
            Action::Run { sandbox, .. } => _ = self.counters.insert(sandbox, Counters::default()),
            Action::Refuse { call, .. } => _ = self.close(call),
            Action::Measure { sandbox }
                if self.node.sandboxes[&sandbox].state == State::Running =>
            {
                let usage = self.usage(sandbox);
                self.node.tell(|it, now| it.handle_cpu(now, sandbox, usage));
            }
            _ => {}
        }
    }

    fn is_due(&self, (id, since): (&SandboxId, &u64)) -> bool {
        let sandbox = &self.node.sandboxes[id];
        let time = match sandbox.state {
            State::Starting => {
                *(self.start_times.get(&sandbox.function)).unwrap_or(&self.cold_start)
            }
            _ => self.stop_time,
        };
        self.now() - since >= time
    }

    fn usage(&self, sandbox: SandboxId) -> Usage {
        let Counters { cpu, delay } = self.counters[sandbox];
        let delay = if self.measures_delay { delay } else { 0.0 };
        let [cpu, delay] = [cpu, delay].map(|it| Duration::from_secs_f64(it / 1000.0));
        Usage { cpu, delay }
    }

    fn open(
        &mut self,
        id: CallKey,
        function: RevisionId,
        parent: Option<CallKey>,
        script: impl Script,
    ) {
        let call = Call {
            function,
            parent,
            children: Vec::new(),
            script: script.into_iter().map(|it| it.borrow().clone()).collect(),
            progress: 0.0,
            cpu: 0.0,
        };
        assert!(self.calls.insert(id, call).is_none());
        self.answer();
    }

    fn end(&mut self, id: CallKey, reusable: bool) {
        let Some(call) = self.close(id) else {
            return;
        };
        match self.node.sandbox_of(id).map(|it| self.usage(it)) {
            Some(usage) => self.node.finish_having_used(id, reusable, Some(usage)),
            None => self.node.cancel(id),
        }
        self.answer();
        call.children.into_iter().for_each(|it| self.abort(it));
    }

    fn close(&mut self, id: CallKey) -> Option<Call> {
        let call = self.calls.remove(id)?;
        self.ended.insert(id, (call.function, call.cpu));
        if let Some(parent) = call.parent.and_then(|it| self.calls.get_mut(it)) {
            parent.children.retain(|&child| child != id);
        }
        Some(call)
    }
}

impl Call {
    fn is_spinning(&self) -> bool {
        matches!(self.script.front(), Some(Step::Spin(_)))
    }

    fn is_within_step(&self) -> bool {
        match self.script.front() {
            Some(&(Step::Wait(time) | Step::Spin(time))) => self.progress < time as f64 - 1e-6,
            _ => false,
        }
    }
}
