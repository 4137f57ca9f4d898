//! Nodes, the links between them, and a record of what became of each call.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use corelane_model::Strategy;
use corelane_scheduler::spill::{Answer, ExchangeId, Leaver, Message, Route, Spill, Step, Ticket};
use corelane_scheduler::{
    Action, CallId, Config, Request, RevisionId, RevisionSpec, SandboxId, Scheduler,
};

pub(crate) const SHORT: usize = 0;
pub(crate) const MEDIUM: usize = 1;
pub(crate) const LONG: usize = 2;
pub(crate) const TIMES: [Duration; 3] = [ms(10), ms(300), ms(8000)];
pub(crate) const START: Duration = ms(500);
pub(crate) const MEMORY: u64 = 100;

pub(crate) const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub(crate) struct Node {
    pub(crate) scheduler: Scheduler,
    pub(crate) spill: Spill<usize, usize>,
    /// The functions that it serves.
    pub(crate) ids: BTreeMap<usize, RevisionId>,
    /// How long its answers take, if they come at all.
    pub(crate) lag: Option<Duration>,
    pub(crate) messages_in: usize,
    calls: BTreeMap<CallId, usize>,
    held: BTreeMap<Ticket, usize>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Call {
    pub(crate) function: usize,
    pub(crate) entry: usize,
    pub(crate) arrival: Duration,
    pub(crate) moves: Vec<usize>,
    /// On which node, and when.
    pub(crate) runs: Vec<(usize, Duration)>,
    pub(crate) refusals: usize,
}

enum Event {
    Message(usize, ExchangeId, Message<usize>),
    Answer(ExchangeId, Answer),
    MoveIn(usize),
    Ready(SandboxId),
    Finish(CallId),
}

pub(crate) struct World {
    pub(crate) now: Duration,
    pub(crate) delay: Duration,
    pub(crate) nodes: Vec<Node>,
    pub(crate) calls: Vec<Call>,
    events: BTreeMap<(Duration, u64), (usize, Event)>,
    serial: u64,
}

pub(crate) fn config(strategy: Strategy, cores: usize) -> Config {
    Config {
        strategy,
        cores,
        ..Config::default()
    }
}

impl World {
    /// Nodes that serve every function, and have yet to be joined.
    pub(crate) fn new(configs: &[Config]) -> Self {
        let node = |(index, &config)| {
            let mut scheduler = Scheduler::new(config);
            let spec = RevisionSpec {
                memory: MEMORY,
                ..RevisionSpec::default()
            };
            let add = |function| (function, scheduler.add_revision(Duration::ZERO, spec));
            Node {
                ids: (0..TIMES.len()).map(add).collect(),
                scheduler,
                spill: Spill::new(index as u64),
                lag: Some(Duration::ZERO),
                messages_in: 0,
                calls: BTreeMap::new(),
                held: BTreeMap::new(),
            }
        };
        Self {
            now: Duration::ZERO,
            delay: Duration::from_micros(250),
            nodes: configs.iter().enumerate().map(node).collect(),
            calls: Vec::new(),
            events: BTreeMap::new(),
            serial: 0,
        }
    }

    /// Joined nodes that know every function, and have a sandbox of it for each core.
    pub(crate) fn warm(strategy: Strategy, nodes: usize, cores: usize) -> Self {
        let mut world = Self::new(&vec![config(strategy, cores); nodes]);
        (0..nodes).for_each(|node| world.warm_up(node, cores));
        world.join();
        world
    }

    pub(crate) fn warm_up(&mut self, node: usize, sandboxes: usize) {
        for function in 0..TIMES.len() {
            let it = &mut self.nodes[node];
            it.scheduler.prewarm(self.now, it.ids[&function], sandboxes);
            self.call(node, function);
            self.finish();
        }
        self.calls.clear();
    }

    pub(crate) fn join(&mut self) {
        let all = 0..self.nodes.len();
        for (index, node) in self.nodes.iter_mut().enumerate() {
            (node.spill).set_peers(all.clone().filter(|&it| it != index).collect());
        }
    }

    pub(crate) fn call(&mut self, entry: usize, function: usize) -> usize {
        let (index, now, request) = (self.calls.len(), self.now, Request::default());
        self.calls.push(Call {
            function,
            entry,
            arrival: now,
            ..Call::default()
        });
        let others: Arc<_> = (0..self.nodes.len()).filter(|&it| it != entry).collect();
        let node = &mut self.nodes[entry];
        let route = match node.ids.get(&function) {
            Some(&id) => (node.spill).route(now, &mut node.scheduler, id, &function, request),
            None => Route::Held(node.spill.route_away(now, &function, request, others)),
        };
        match route {
            Route::Here => self.admit(entry, index),
            Route::Held(ticket) => _ = node.held.insert(ticket, index),
        }
        self.act(entry);
        index
    }

    /// Where a call ran, and how long it waited.
    pub(crate) fn outcome(&self, call: usize) -> (usize, Duration) {
        let call = &self.calls[call];
        assert_eq!(call.runs.len(), 1, "{call:?}");
        (call.runs[0].0, call.runs[0].1 - call.arrival)
    }

    pub(crate) fn messages(&self) -> usize {
        self.nodes.iter().map(|node| node.messages_in).sum()
    }

    pub(crate) fn wait(&mut self, time: Duration) {
        let limit = self.now + time;
        while self.step(limit) {}
        self.now = limit;
    }

    /// Runs until no node has anything left to do or to say.
    pub(crate) fn finish(&mut self) {
        assert!(
            (0..1_000_000).any(|_| !self.step(Duration::MAX)),
            "it never falls silent"
        );
    }

    fn step(&mut self, limit: Duration) -> bool {
        let timers = self.nodes.iter().enumerate().flat_map(|(index, node)| {
            let dues = [node.scheduler.poll_timeout(), node.spill.poll_timeout()];
            dues.into_iter()
                .flatten()
                .map(move |due| (due, Some(index)))
        });
        let event = self.events.keys().next().map(|&(due, _)| (due, None));
        let Some((due, timer)) = timers.chain(event).min().filter(|it| it.0 <= limit) else {
            return false;
        };
        self.now = self.now.max(due);
        if let Some(node) = timer {
            self.nodes[node].scheduler.handle_timeout(self.now);
            self.act(node);
        } else if let Some((_, (node, event))) = self.events.pop_first() {
            self.handle(node, event);
            self.act(node);
        }
        true
    }

    fn handle(&mut self, at: usize, event: Event) {
        let (now, node) = (self.now, &mut self.nodes[at]);
        let (spill, scheduler) = (&mut node.spill, &mut node.scheduler);
        match event {
            Event::Message(from, exchange, message) => {
                node.messages_in += 1;
                let Some(lag) = node.lag else { return };
                let resolve = |name: &usize| node.ids.get(name).copied();
                let answer = spill.handle_message(now, scheduler, Some(from), &message, resolve);
                self.after(self.delay + lag, from, Event::Answer(exchange, answer));
            }
            Event::Answer(id, answer) => spill.handle_answer(now, scheduler, id, Some(answer)),
            Event::MoveIn(call) => {
                spill.handle_moved_in(node.ids[&self.calls[call].function]);
                self.admit(at, call);
            }
            Event::Ready(sandbox) => scheduler.handle_ready(now, sandbox),
            Event::Finish(call) => scheduler.handle_finish(now, call, true, None),
        }
    }

    fn admit(&mut self, at: usize, index: usize) {
        let (node, call, request) = (
            &mut self.nodes[at],
            &mut self.calls[index],
            Request::default(),
        );
        let Some(&function) = node.ids.get(&call.function) else {
            return call.refusals += 1;
        };
        let id = node.scheduler.handle_arrival(self.now, function, request);
        node.calls.insert(id, index);
        if call.moves.is_empty() {
            (node.spill).track(&node.scheduler, id, &call.function, request);
        }
    }

    pub(crate) fn act(&mut self, at: usize) {
        loop {
            let node = &mut self.nodes[at];
            if let Some(action) = node.scheduler.poll_action() {
                self.carry_out(at, action);
            } else if let Some(step) = node.spill.poll(self.now, &mut node.scheduler) {
                self.take(at, step);
            } else {
                return;
            }
        }
    }

    /// A call takes its time whether it is paused or not, which the scheduler must bear.
    fn carry_out(&mut self, at: usize, action: Action) {
        let (now, node) = (self.now, &mut self.nodes[at]);
        match action {
            Action::Prepare { revision: function } => {
                node.scheduler.handle_prepared(now, function, true)
            }
            Action::Start { sandbox, .. } => self.after(START, at, Event::Ready(sandbox)),
            Action::Stop { sandbox } => node.scheduler.handle_gone(now, sandbox),
            Action::Refuse { call, .. } => self.calls[node.calls[&call]].refusals += 1,
            Action::Run { call, .. } => {
                let record = &mut self.calls[node.calls[&call]];
                record.runs.push((at, now));
                let time = TIMES[record.function];
                self.after(time, at, Event::Finish(call));
            }
            _ => {}
        }
    }

    fn take(&mut self, at: usize, step: Step<usize, usize>) {
        let node = &mut self.nodes[at];
        match step {
            Step::Send {
                peer,
                exchange,
                message,
            } => self.after(self.delay, peer, Event::Message(at, exchange, message)),
            Step::Keep(ticket) => {
                let call = node.held.remove(&ticket).expect("one verdict for a ticket");
                self.admit(at, call);
            }
            Step::Move { call, peer } => {
                let call = match call {
                    Leaver::Held(ticket) => node.held.remove(&ticket),
                    Leaver::Queued(call) => node.calls.remove(&call),
                };
                let call = call.expect("a call that is here");
                self.calls[call].moves.push(peer);
                self.after(self.delay, peer, Event::MoveIn(call));
            }
        }
    }

    fn after(&mut self, time: Duration, node: usize, event: Event) {
        self.serial += 1;
        (self.events).insert((self.now + time, self.serial), (node, event));
    }
}
