//! Runs calls' scripts in ticks. Sandboxes share a core equally, and so do a sandbox's calls.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use corelane_scheduler::*;

pub(crate) use crate::common::config;
use crate::pools::model::{Model, State};

pub(crate) const TICK: u64 = 5;

/// Times are in milliseconds.
#[derive(Clone, Debug)]
pub(crate) enum Step {
    Wait(u64),
    Spin(u64),
    /// Makes a call, and goes on.
    Send(RevisionId, Vec<Step>),
    /// Waits for the calls that it has made.
    Collect,
}

/// The script of a call that calls each of `below` in turn, the last of which does `last`.
pub(crate) fn chain(below: &[RevisionId], last: Step) -> Vec<Step> {
    match below.split_first() {
        None => vec![last],
        Some((&next, rest)) => vec![Step::Send(next, chain(rest, last)), Step::Collect],
    }
}

struct Call {
    parent: Option<CallId>,
    script: VecDeque<Step>,
    progress: f64,
}

pub(crate) struct World {
    pub(crate) scheduler: Scheduler,
    pub(crate) model: Model,
    pub(crate) now: u64,
    pub(crate) start_times: BTreeMap<RevisionId, u64>,
    pub(crate) finished: BTreeMap<CallId, u64>,
    pub(crate) refusals: Vec<Refusal>,
    pub(crate) cpu: BTreeMap<RevisionId, f64>,
    calls: BTreeMap<CallId, Call>,
}

impl World {
    pub(crate) fn new(config: Config) -> Self {
        Self {
            scheduler: Scheduler::new(config),
            model: Model {
                config,
                ..Model::default()
            },
            now: 0,
            start_times: BTreeMap::new(),
            finished: BTreeMap::new(),
            refusals: Vec::new(),
            cpu: BTreeMap::new(),
            calls: BTreeMap::new(),
        }
    }

    /// By default it has a name of its own, takes one unit of memory and starts in 50 ms.
    pub(crate) fn add(&mut self, change: impl FnOnce(&mut RevisionSpec)) -> RevisionId {
        let mut spec = RevisionSpec {
            memory: 1,
            name: self.model.specs.len() as u64,
            may_call: true,
            ..RevisionSpec::default()
        };
        change(&mut spec);
        let function = (self.scheduler).add_revision(Duration::from_millis(self.now), spec);
        self.model.specs.insert(function, spec);
        self.start_times.insert(function, 50);
        self.tell(|_, _| {});
        function
    }

    pub(crate) fn configure(&mut self, config: Config) {
        self.model.config = config;
        self.tell(|it, now| it.set_config(now, config));
    }

    pub(crate) fn send(&mut self, function: RevisionId, script: &[Step]) -> CallId {
        self.arrive(None, function, script)
    }

    /// Runs until the call has finished, and says how long that took.
    pub(crate) fn time(&mut self, function: RevisionId, script: &[Step]) -> u64 {
        let (began, call) = (self.now, self.send(function, script));
        while self.calls.contains_key(&call) {
            self.run(TICK);
        }
        self.finished[&call] - began
    }

    /// Runs until every call has ended, and says how long that took.
    pub(crate) fn drain(&mut self) -> u64 {
        let began = self.now;
        while !self.calls.is_empty() {
            self.run(TICK);
        }
        self.now - began
    }

    pub(crate) fn open_calls(&self) -> Vec<CallId> {
        self.calls.keys().copied().collect()
    }

    /// Ends a call before its time, and then its children.
    pub(crate) fn abort(&mut self, call: CallId) {
        self.end(call, false);
    }

    /// Lets a call end well before its time.
    pub(crate) fn cut_short(&mut self, call: CallId) {
        self.end(call, true);
    }

    pub(crate) fn run(&mut self, millis: u64) {
        for _ in 0..millis / TICK {
            assert!(
                self.now < 200_000,
                "it never ends: {:?}",
                self.model.sandboxes
            );
            self.work();
            self.now += TICK;
            let now = Duration::from_millis(self.now);
            while self.scheduler.poll_timeout().is_some_and(|due| due <= now) {
                self.tell(|it, now| it.handle_timeout(now));
            }
            for id in self.model.sandboxes.keys().copied().collect::<Vec<_>>() {
                self.follow(id);
            }
        }
    }

    pub(crate) fn tell(&mut self, event: impl FnOnce(&mut Scheduler, Duration)) {
        let now = Duration::from_millis(self.now);
        event(&mut self.scheduler, now);
        while let Some(action) = self.scheduler.poll_action() {
            self.model.carry_out(action);
            match action {
                Action::Prepare { revision: function } => {
                    self.scheduler.handle_prepared(now, function, true)
                }
                Action::Measure { sandbox } => {
                    let cpu = Duration::from_secs_f64(self.model.get(sandbox).cpu / 1000.0);
                    self.scheduler.handle_cpu(now, sandbox, cpu.into());
                }
                Action::Refuse { call, refusal } => {
                    self.calls.remove(&call);
                    self.refusals.push(refusal);
                }
                _ => {}
            }
        }
    }

    /// The first of its chain that is still open.
    pub(crate) fn root(&self, call: CallId) -> CallId {
        let parent = self.calls[&call]
            .parent
            .filter(|it| self.calls.contains_key(it));
        parent.map_or(call, |it| self.root(it))
    }

    fn arrive(&mut self, parent: Option<CallId>, function: RevisionId, script: &[Step]) -> CallId {
        let (now, request) = (Duration::from_millis(self.now), Request::default());
        let id = match parent {
            Some(parent) => (self.scheduler).handle_child_arrival(now, parent, function, request),
            None => self.scheduler.handle_arrival(now, function, request),
        };
        let script = script.iter().cloned().collect();
        self.calls.insert(
            id,
            Call {
                parent,
                script,
                progress: 0.0,
            },
        );
        self.model.waiting.insert(id);
        self.tell(|_, _| {});
        id
    }

    fn work(&mut self) {
        let spinners = |calls: &BTreeSet<CallId>| {
            let spins =
                |it: &&CallId| matches!(self.calls[*it].script.front(), Some(Step::Spin(_)));
            calls.iter().filter(spins).count()
        };
        let mut crowds = vec![0; self.model.config.cores];
        let mut active = Vec::new();
        for (&id, sandbox) in &self.model.sandboxes {
            let spinners = spinners(&sandbox.calls);
            let wants_cpu = sandbox.state == State::Starting || spinners > 0;
            let core = match sandbox.placement {
                Placement::Core(core) => core % crowds.len(),
                Placement::Shared => (0..crowds.len()).min_by_key(|&it| crowds[it]).unwrap_or(0),
            };
            if matches!(sandbox.state, State::Starting | State::Running) {
                crowds[core] += usize::from(wants_cpu);
                active.push((id, core, spinners));
            }
        }
        for (id, core, spinners) in active {
            let sandbox = self.model.get(id);
            sandbox.age += TICK;
            for call in &sandbox.calls {
                let call = self.calls.get_mut(call).expect("it has ended");
                let cpu = TICK as f64 / (crowds[core] * spinners).max(1) as f64;
                if let Some(Step::Spin(_)) = call.script.front() {
                    call.progress += cpu;
                    sandbox.cpu += cpu;
                    *self.cpu.entry(sandbox.function).or_default() += cpu;
                } else {
                    call.progress += TICK as f64;
                }
            }
        }
    }

    /// Reports what has become of a sandbox and its calls.
    fn follow(&mut self, id: SandboxId) {
        let sandbox = &self.model.sandboxes[&id];
        match sandbox.state {
            State::Starting if sandbox.age >= self.start_times[&sandbox.function] => {
                self.model.get(id).state = State::Idle;
                self.tell(|it, now| it.handle_ready(now, id));
            }
            State::Stopping => {
                self.model.sandboxes.remove(&id);
                self.tell(|it, now| it.handle_gone(now, id));
            }
            State::Running => sandbox
                .calls
                .clone()
                .into_iter()
                .for_each(|it| self.step(it)),
            _ => {}
        }
    }

    fn step(&mut self, id: CallId) {
        while let Some(call) = self.calls.get(&id) {
            match call.script.front().cloned() {
                None => return self.end(id, true),
                Some(Step::Wait(ms) | Step::Spin(ms)) if call.progress < ms as f64 - 1e-6 => return,
                Some(Step::Collect) if !self.children(id).is_empty() => return,
                Some(Step::Send(function, script)) => _ = self.arrive(Some(id), function, &script),
                Some(_) => {}
            }
            self.calls.entry(id).and_modify(|call| {
                call.script.pop_front();
                call.progress = 0.0;
            });
        }
    }

    fn children(&self, parent: CallId) -> Vec<CallId> {
        let own = self.calls.iter().filter(|it| it.1.parent == Some(parent));
        own.map(|(&id, _)| id).collect()
    }

    fn end(&mut self, call: CallId, reusable: bool) {
        if self.calls.remove(&call).is_none() {
            return;
        }
        if let Some(id) = self.model.sandbox_of(call) {
            let sandbox = self.model.get(id);
            sandbox.calls.remove(&call);
            sandbox.is_spoiled |= !reusable;
            if sandbox.calls.is_empty() {
                sandbox.state = State::Idle;
            }
            let cpu = Duration::from_secs_f64(sandbox.cpu / 1000.0);
            self.finished.insert(call, self.now);
            self.tell(|it, now| it.handle_finish(now, call, reusable, Some(cpu.into())));
        } else {
            self.model.waiting.remove(&call);
            self.tell(|it, now| it.handle_cancel(now, call));
        }
        self.children(call)
            .into_iter()
            .for_each(|it| self.abort(it));
    }
}
