//! Lets the driver's calls take time, in ticks, on cores that they share equally.

use std::collections::BTreeMap;
use std::time::Duration;

use corelane_model::Strategy;
use corelane_scheduler::*;

use crate::driver::{Node, State, config};

pub(crate) const TICK: u64 = 5;

/// Milliseconds of waiting, and then of CPU time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Work(pub(crate) u64, pub(crate) u64);

/// Times are in milliseconds.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Story {
    pub(crate) response: Option<u64>,
    pub(crate) cpu: f64,
    /// Ready to run while others did.
    delay: f64,
    pub(crate) queued: u64,
    pub(crate) paused: u64,
    pub(crate) longest_pause: u64,
    pause: u64,
    age: u64,
}

pub(crate) struct World {
    pub(crate) node: Node,
    pub(crate) stories: BTreeMap<CallId, Story>,
    pub(crate) cold_start: u64,
    /// How many busy processes that are no sandboxes each core also runs.
    pub(crate) neighbours: usize,
    pub(crate) measures_delay: bool,
    /// A function whose image never comes.
    pub(crate) absent: Option<RevisionId>,
    work: BTreeMap<CallId, Work>,
    starts: BTreeMap<SandboxId, u64>,
    seen: usize,
}

pub(crate) fn adaptive(cores: usize) -> Config {
    config(Strategy::Adaptive, cores, 10_000)
}

impl World {
    pub(crate) fn new(config: Config) -> Self {
        Self {
            node: Node::new(config),
            stories: BTreeMap::new(),
            cold_start: 0,
            neighbours: 0,
            measures_delay: true,
            absent: None,
            work: BTreeMap::new(),
            starts: BTreeMap::new(),
            seen: 0,
        }
    }

    pub(crate) fn add(&mut self, tenant: u64, pausable: bool) -> RevisionId {
        self.node.add_spec(RevisionSpec {
            memory: 1,
            tenant,
            pausable,
            ..RevisionSpec::default()
        })
    }

    /// A function that has had one such call.
    pub(crate) fn known(&mut self, tenant: u64, work: Work) -> RevisionId {
        let function = self.add(tenant, true);
        let call = self.send(function, work);
        self.response(call);
        function
    }

    pub(crate) fn send(&mut self, function: RevisionId, work: Work) -> CallId {
        self.request(function, Request::default(), work)
    }

    pub(crate) fn request(&mut self, function: RevisionId, request: Request, work: Work) -> CallId {
        let call = self.node.request(function, request);
        self.work.insert(call, work);
        self.stories.insert(call, Story::default());
        self.answer();
        call
    }

    pub(crate) fn abandon(&mut self, call: CallId) {
        if self.node.waiting.remove(&call).is_some() {
            self.work.remove(&call);
        }
        self.node.tell(|it, now| it.handle_abandoned(now, call));
        self.answer();
    }

    pub(crate) fn unfinished(&self) -> usize {
        self.work.len()
    }

    pub(crate) fn is_over(&self, call: CallId) -> bool {
        !self.work.contains_key(&call)
    }

    /// Runs until the call has finished.
    pub(crate) fn response(&mut self, call: CallId) -> u64 {
        while !self.is_over(call) {
            self.run(TICK);
        }
        self.stories[&call].response.expect("it was refused")
    }

    pub(crate) fn drain(&mut self) {
        while self.unfinished() > 0 {
            self.run(TICK);
        }
    }

    pub(crate) fn pauses(&self) -> usize {
        self.node.count(|it| matches!(it, Action::Pause { .. }))
    }

    pub(crate) fn run(&mut self, millis: u64) {
        for _ in 0..millis / TICK {
            assert!(self.node.now < Duration::from_secs(3600), "it never ends");
            let ended = self.tick();
            self.node.wait(TICK);
            self.answer();
            for call in ended {
                let usage = self.usage(call);
                self.work.remove(&call);
                self.node.finish_having_used(call, true, Some(usage));
                self.answer();
            }
        }
    }

    /// Gives the calls that end with it.
    fn tick(&mut self) -> Vec<CallId> {
        let mut crowds = vec![self.neighbours; self.node.config.cores];
        let mut cores = BTreeMap::new();
        for sandbox in self.node.sandboxes.values() {
            if let State::Running(call) = sandbox.state {
                let core = match sandbox.placement {
                    Placement::Core(core) => core,
                    Placement::Shared => cores.len() % crowds.len(),
                };
                crowds[core] += usize::from(self.work[&call].0 == 0);
                cores.insert(call, core);
            }
        }
        self.starts.values_mut().for_each(|age| *age += TICK);
        let mut ended = Vec::new();
        for (&call, Work(wait, cpu)) in &mut self.work {
            let story = self.stories.entry(call).or_default();
            story.age += TICK;
            if let Some(&core) = cores.get(&call) {
                story.pause = 0;
                match *wait {
                    0 => {
                        let got = TICK as f64 / crowds[core] as f64;
                        story.cpu += got;
                        story.delay += TICK as f64 - got;
                    }
                    _ => *wait = wait.saturating_sub(TICK),
                }
                if *wait == 0 && story.cpu >= *cpu as f64 {
                    story.response = Some(story.age);
                    ended.push(call);
                }
            } else if self.node.waiting.contains_key(&call) {
                story.queued += TICK;
            } else {
                story.paused += TICK;
                story.pause += TICK;
                story.longest_pause = story.longest_pause.max(story.pause);
            }
        }
        ended
    }

    /// Answers the actions that ask for it.
    fn answer(&mut self) {
        loop {
            if let Some(&action) = self.node.log.get(self.seen) {
                self.seen += 1;
                self.answer_one(action);
            } else if let Some((&id, _)) = self.starts.iter().find(|it| *it.1 >= self.cold_start) {
                self.starts.remove(&id);
                self.node.ready(id);
            } else {
                return;
            }
        }
    }

    fn answer_one(&mut self, action: Action) {
        match action {
            Action::Prepare { revision: function } if self.absent == Some(function) => {}
            Action::Prepare { revision: function } => self.node.prepared(function, true),
            Action::Start { sandbox, .. } => _ = self.starts.insert(sandbox, 0),
            Action::Stop { sandbox } => self.node.gone(sandbox),
            Action::Refuse { call, .. } => _ = self.work.remove(&call),
            Action::Measure { sandbox } => {
                if let State::Running(call) = self.node.sandboxes[&sandbox].state {
                    let usage = self.usage(call);
                    self.node.tell(|it, now| it.handle_cpu(now, sandbox, usage));
                }
            }
            _ => {}
        }
    }

    fn usage(&self, call: CallId) -> Usage {
        let Story { cpu, delay, .. } = self.stories[&call];
        let delay = if self.measures_delay { delay } else { 0.0 };
        let [cpu, delay] = [cpu, delay].map(|it| Duration::from_secs_f64(it / 1000.0));
        Usage { cpu, delay }
    }
}
