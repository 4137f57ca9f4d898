//! Nodes that spill over, the links between them, and a record of what became of each call.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use corelane_model::Strategy;
use corelane_scheduler::spill::{
    Answer, ExchangeId, ForwardedCall, Message, Route, Spill, Step, Ticket,
};
use corelane_scheduler::{Action, CallKey, Config, Request, RevisionId, SandboxId};

use super::node::Node;

pub(crate) const SHORT: usize = 0;
pub(crate) const MEDIUM: usize = 1;
pub(crate) const LONG: usize = 2;
pub(crate) const TIMES: [Duration; 3] = [ms(10), ms(300), ms(8000)];
pub(crate) const START: Duration = ms(500);
pub(crate) const MEMORY: u64 = 100;

pub(crate) const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub(crate) struct Agent {
    pub(crate) node: Node,
    pub(crate) spill: Spill<usize, usize>,
    /// The functions that it serves.
    pub(crate) ids: BTreeMap<usize, RevisionId>,
    /// How long its answers take, if they come at all.
    pub(crate) lag: Option<Duration>,
    pub(crate) messages_in: usize,
    calls: BTreeMap<CallKey, usize>,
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
    Finish(CallKey),
}

pub(crate) struct Cluster {
    pub(crate) delay: Duration,
    pub(crate) agents: Vec<Agent>,
    pub(crate) calls: Vec<Call>,
    now: Duration,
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

impl Cluster {
    /// Nodes that serve every function, and have yet to be joined.
    pub(crate) fn new(configs: &[Config]) -> Self {
        let agent = |(index, &config)| {
            let mut node = Node::new(config);
            Agent {
                ids: (0..TIMES.len())
                    .map(|it| (it, node.add(MEMORY, 0)))
                    .collect(),
                node,
                spill: Spill::new(index as u64),
                lag: Some(Duration::ZERO),
                messages_in: 0,
                calls: BTreeMap::new(),
                held: BTreeMap::new(),
            }
        };
        Self {
            delay: Duration::from_micros(250),
            agents: configs.iter().enumerate().map(agent).collect(),
            calls: Vec::new(),
            now: Duration::ZERO,
            events: BTreeMap::new(),
            serial: 0,
        }
    }

    /// Joined nodes that know every function, and have a sandbox of it for each core.
    pub(crate) fn warm(strategy: Strategy, nodes: usize, cores: usize) -> Self {
        let mut cluster = Self::new(&vec![config(strategy, cores); nodes]);
        (0..nodes).for_each(|node| cluster.warm_up(node, cores));
        cluster.join();
        cluster
    }

    pub(crate) fn warm_up(&mut self, at: usize, sandboxes: usize) {
        for function in 0..TIMES.len() {
            let Agent { node, ids, .. } = &mut self.agents[at];
            node.tell(|it, now| it.prewarm(now, ids[&function], sandboxes));
            self.call(at, function);
            self.finish();
        }
        self.calls.clear();
    }

    pub(crate) fn join(&mut self) {
        let all = 0..self.agents.len();
        for (index, agent) in self.agents.iter_mut().enumerate() {
            (agent.spill).set_peers(all.clone().filter(|&it| it != index).collect());
        }
    }

    pub(crate) fn configure(&mut self, at: usize, config: Config) {
        self.agents[at].node.configure(config);
        self.act(at);
    }

    pub(crate) fn call(&mut self, entry: usize, function: usize) -> usize {
        let (index, now, request) = (self.calls.len(), self.now, Request::default());
        self.calls.push(Call {
            function,
            entry,
            arrival: now,
            ..Call::default()
        });
        let others: Arc<_> = (0..self.agents.len()).filter(|&it| it != entry).collect();
        let agent = &mut self.agents[entry];
        let route = match agent.ids.get(&function) {
            Some(&id) => {
                (agent.spill).route(now, &mut agent.node.scheduler, id, &function, request)
            }
            None => Route::Held(agent.spill.route_away(now, &function, request, others)),
        };
        match route {
            Route::Here => self.admit(entry, index),
            Route::Held(ticket) => _ = agent.held.insert(ticket, index),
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
        self.agents.iter().map(|agent| agent.messages_in).sum()
    }

    pub(crate) fn wait(&mut self, time: Duration) {
        let limit = self.now + time;
        while self.step(limit) {}
        self.advance(limit);
    }

    /// Runs until no node has anything left to do or to say.
    pub(crate) fn finish(&mut self) {
        assert!(
            (0..1_000_000).any(|_| !self.step(Duration::MAX)),
            "it never falls silent"
        );
    }

    fn step(&mut self, limit: Duration) -> bool {
        let timers = self.agents.iter().enumerate().flat_map(|(index, it)| {
            let dues = [it.node.scheduler.poll_timeout(), it.spill.poll_timeout()];
            (dues.into_iter().flatten()).map(move |due| (due, Some(index)))
        });
        let event = self.events.keys().next().map(|&(due, _)| (due, None));
        let Some((due, timer)) = timers.chain(event).min().filter(|it| it.0 <= limit) else {
            return false;
        };
        self.advance(self.now.max(due));
        if let Some(at) = timer {
            self.agents[at].node.tell(|it, now| it.handle_timeout(now));
            self.act(at);
        } else if let Some((_, (at, event))) = self.events.pop_first() {
            self.handle(at, event);
            self.act(at);
        }
        true
    }

    fn advance(&mut self, now: Duration) {
        self.now = now;
        self.agents.iter_mut().for_each(|it| it.node.now = now);
    }

    fn handle(&mut self, at: usize, event: Event) {
        let (now, agent) = (self.now, &mut self.agents[at]);
        let (spill, scheduler) = (&mut agent.spill, &mut agent.node.scheduler);
        match event {
            Event::Message(from, exchange, message) => {
                agent.messages_in += 1;
                let Some(lag) = agent.lag else { return };
                let resolve = |name: &usize| agent.ids.get(name).copied();
                let answer = spill.handle_message(now, scheduler, Some(from), &message, resolve);
                self.after(self.delay + lag, from, Event::Answer(exchange, answer));
            }
            Event::Answer(id, answer) => spill.handle_answer(now, scheduler, id, Some(answer)),
            Event::MoveIn(call) => {
                spill.handle_moved_in(agent.ids[&self.calls[call].function]);
                self.admit(at, call);
            }
            Event::Ready(sandbox) => agent.node.ready(sandbox),
            Event::Finish(call) => agent.node.finish(call, true),
        }
    }

    fn admit(&mut self, at: usize, index: usize) {
        let (agent, call) = (&mut self.agents[at], &mut self.calls[index]);
        let Some(&function) = agent.ids.get(&call.function) else {
            return call.refusals += 1;
        };
        let request = Request::default();
        let id = agent.node.request(function, request);
        agent.calls.insert(id, index);
        if call.moves.is_empty() {
            (agent.spill).track(&agent.node.scheduler, id, &call.function, request);
        }
    }

    fn act(&mut self, at: usize) {
        loop {
            let Agent { node, spill, .. } = &mut self.agents[at];
            if let Some(action) = node.next_action() {
                self.answer(at, action);
            } else if let Some(step) = spill.poll(self.now, &mut node.scheduler) {
                self.take(at, step);
            } else {
                return;
            }
        }
    }

    /// A call takes its time whether it is paused or not, which the scheduler must bear.
    fn answer(&mut self, at: usize, action: Action) {
        let (now, agent) = (self.now, &mut self.agents[at]);
        match action {
            Action::Prepare { revision } => agent.node.prepared(revision, true),
            Action::Start { sandbox, .. } => self.after(START, at, Event::Ready(sandbox)),
            Action::Stop { sandbox } => agent.node.gone(sandbox),
            Action::Refuse { call, .. } => self.calls[agent.calls[&call]].refusals += 1,
            Action::Run { call, .. } => {
                let record = &mut self.calls[agent.calls[&call]];
                record.runs.push((at, now));
                let time = TIMES[record.function];
                self.after(time, at, Event::Finish(call));
            }
            _ => {}
        }
    }

    fn take(&mut self, at: usize, step: Step<usize, usize>) {
        let agent = &mut self.agents[at];
        match step {
            Step::Send {
                peer,
                exchange,
                message,
            } => self.after(self.delay, peer, Event::Message(at, exchange, message)),
            Step::Keep(ticket) => {
                let call = agent
                    .held
                    .remove(&ticket)
                    .expect("one verdict for a ticket");
                self.admit(at, call);
            }
            Step::Forward { call, peer } => {
                let call = match call {
                    ForwardedCall::Held(ticket) => agent.held.remove(&ticket),
                    ForwardedCall::Queued(call) => {
                        assert!(agent.node.waiting.remove(&call).is_some(), "it has begun");
                        agent.calls.remove(&call)
                    }
                };
                let call = call.expect("a call that is here");
                self.calls[call].moves.push(peer);
                self.after(self.delay, peer, Event::MoveIn(call));
            }
        }
    }

    fn after(&mut self, time: Duration, at: usize, event: Event) {
        self.serial += 1;
        (self.events).insert((self.now + time, self.serial), (at, event));
    }
}
