//! Stands in for the agent: tells the scheduler of each event, in the order of virtual time.

use std::time::Duration;

use corelane_model::CoreUse;
use corelane_scheduler::{
    Action, CallKey, Config, Placement, Refusal, Request, RevisionId, SandboxId, Scheduler,
};
use foldhash::HashMap;
use slotmap::SecondaryMap;

use super::context::Context;
use super::cpu::{Cpu, Work};
use super::error::Error;
use super::time::{NEVER, Nanos, nanos};
use crate::{Call, Micros, Names, Outcome};

/// Timeouts in a row. A paused call takes two a second, so this is days in which nothing ends.
const MOST_TIMEOUTS: usize = 1_000_000;
/// Beyond that, each running call may take enough for the reviews of a lifetime.
const MOST_REVIEWS: usize = 20_000;

pub(super) struct Node<'a> {
    context: Context<'a>,
    name: u32,
    pub(super) scheduler: Scheduler,
    cpu: Cpu,
    /// When the warm-up ended and the workload's time began.
    origin: Nanos,
    /// For those of the workload's functions that it has had to do with.
    ids: HashMap<u32, RevisionId>,
    tenants: Names,
    cold_starts: SecondaryMap<RevisionId, Nanos>,
    calls: SecondaryMap<CallKey, Pending>,
    running: SecondaryMap<SandboxId, CallKey>,
    /// Since a call last came or ended.
    timeouts: usize,
}

#[derive(Clone, Copy)]
struct Pending {
    work: Work,
    /// An index into the outcomes. A warm-up call has none.
    outcome: Option<usize>,
    /// The time for its reply to reach the node that it came from.
    way_back: Micros,
}

impl<'a> Node<'a> {
    pub(super) fn new(context: Context<'a>, name: u32) -> Self {
        let setup = context.setup;
        Self {
            context,
            name,
            scheduler: Scheduler::new(Config {
                // Freezing costs nothing here, so it needs no timer.
                idle_grace: Duration::MAX,
                ..setup.config
            }),
            cpu: Cpu::new(setup.config.cores),
            origin: 0,
            ids: HashMap::default(),
            tenants: Names::default(),
            cold_starts: SecondaryMap::new(),
            calls: SecondaryMap::new(),
            running: SecondaryMap::new(),
            timeouts: 0,
        }
    }

    /// Adds the functions, and warms each in turn as `corelane bench` does.
    pub(super) fn deploy(&mut self, functions: &[u32]) -> Result<(), Error> {
        for &function in functions {
            self.function(function);
            for _ in 0..self.context.warm_calls(function) {
                self.arrive(
                    &self.context.typical_call(function),
                    Duration::ZERO,
                    None,
                    0,
                );
            }
            self.drain()?;
        }
        self.origin = self.cpu.now();
        Ok(())
    }

    /// Adds the function if this is the first that the node sees of it.
    pub(super) fn function(&mut self, function: u32) -> RevisionId {
        if let Some(&id) = self.ids.get(&function) {
            return id;
        }
        let spec = self.context.spec(function, &mut self.tenants);
        let id = self.scheduler.add_revision(self.now(), spec);
        self.ids.insert(function, id);
        let traced = self.context.workload.functions[function as usize].cold_start;
        (self.cold_starts).insert(id, nanos(self.context.setup.cold_start.resolve(traced)));
        self.act();
        id
    }

    /// Runs until this time of the workload's.
    pub(super) fn advance(&mut self, until: Nanos) -> Result<(), Error> {
        while self.step(self.origin.saturating_add(until))? {}
        Ok(())
    }

    /// When, in the workload's time, something next happens on it or else `alarm` rings.
    pub(super) fn next_due(&mut self, alarm: Option<Duration>) -> Nanos {
        let timeout = self.scheduler.poll_timeout().filter(|_| !self.is_idle());
        let timers = timeout.into_iter().chain(alarm);
        match (timers.map(|it| it.as_nanos() as Nanos)).fold(self.cpu.next_change(), Nanos::min) {
            NEVER => NEVER,
            due => due.saturating_sub(self.origin),
        }
    }

    /// Takes the call whose outcome has this index.
    pub(super) fn admit(&mut self, index: usize, call: &Call, way_back: Micros) -> CallKey {
        self.context.outcomes[index].set(Outcome {
            function: call.function,
            arrival: call.arrival,
            node: Some(self.name),
            ..Outcome::default()
        });
        let waited = (self.cpu.now() - self.origin).saturating_sub(nanos(call.arrival));
        self.arrive(call, Duration::from_nanos(waited), Some(index), way_back)
    }

    /// Forgets a call that has left the scheduler for a peer, and gives its index.
    pub(super) fn release(&mut self, call: CallKey) -> Option<usize> {
        self.calls.remove(call)?.outcome
    }

    pub(super) fn is_idle(&self) -> bool {
        self.cpu.is_idle()
    }

    pub(super) fn drain(&mut self) -> Result<(), Error> {
        while !self.is_idle() {
            self.step(NEVER)?;
        }
        Ok(())
    }

    fn arrive(
        &mut self,
        call: &Call,
        waited: Duration,
        outcome: Option<usize>,
        way_back: Micros,
    ) -> CallKey {
        let (function, now) = (self.function(call.function), self.now());
        let id = (self.scheduler).handle_arrival(now, waited, function, describe(call));
        let work = Work {
            duration: nanos(call.duration),
            cpu: nanos(call.cpu),
        };
        let pending = Pending {
            work,
            outcome,
            way_back,
        };
        self.calls.insert(id, pending);
        self.timeouts = 0;
        self.act();
        id
    }

    /// Handles the next event due by `limit` and says so, or else moves the clock to `limit`.
    /// Within an instant, finishes come first, then timeouts, then arrivals.
    fn step(&mut self, limit: Nanos) -> Result<bool, Error> {
        let timeout = self.scheduler.poll_timeout();
        let timeout = timeout.map_or(NEVER, |due| due.max(self.now()).as_nanos() as Nanos);
        let ended = self.cpu.run_until(limit.min(timeout));
        let is_timeout = ended.is_none() && timeout <= limit;
        if is_timeout {
            self.timeouts += 1;
        } else if ended.is_some() {
            self.timeouts = 0;
        }
        let most_timeouts = MOST_TIMEOUTS + MOST_REVIEWS * self.running.len();
        if self.cpu.now() == NEVER || self.timeouts > most_timeouts {
            return Err(Error::Endless);
        }
        match ended.map(|sandbox| (sandbox, self.running.remove(sandbox))) {
            Some((sandbox, None)) => self.scheduler.handle_ready(self.now(), sandbox),
            Some((_, Some(call))) => {
                self.answer(call, None);
                let cpu = Duration::from_nanos(self.calls[call].work.cpu);
                self.scheduler
                    .handle_finish(self.now(), call, true, Some(cpu.into()));
            }
            None if is_timeout => self.scheduler.handle_timeout(self.now()),
            None => return Ok(false),
        }
        self.act();
        Ok(true)
    }

    pub(super) fn act(&mut self) {
        while let Some(action) = self.scheduler.poll_action() {
            match action {
                Action::Prepare { revision: function } => {
                    self.scheduler.handle_prepared(self.now(), function, true);
                }
                Action::Start {
                    sandbox,
                    revision: function,
                    placement,
                } => match self.cold_starts[function] {
                    0 => self.scheduler.handle_ready(self.now(), sandbox),
                    cpu => {
                        let work = Work { duration: cpu, cpu };
                        self.cpu.begin(sandbox, work, placement);
                    }
                },
                Action::Run {
                    call,
                    sandbox,
                    placement,
                    cold_start,
                } => self.run(call, sandbox, placement, cold_start.is_some()),
                // No simulated function has a concurrency.
                Action::Freeze { .. } | Action::Join { .. } => {}
                Action::Pause { sandbox } => self.cpu.pause(sandbox),
                Action::Resume { sandbox, placement } => {
                    self.cpu
                        .resume(sandbox, placement, nanos(self.context.setup.pause));
                }
                Action::Measure { sandbox } => {
                    let cpu = Duration::from_nanos(self.cpu.used(sandbox));
                    self.scheduler.handle_cpu(self.now(), sandbox, cpu.into());
                }
                Action::Stop { sandbox } => self.scheduler.handle_gone(self.now(), sandbox),
                Action::Refuse { call, refusal } => self.answer(call, Some(refusal)),
            }
        }
    }

    fn run(&mut self, call: CallKey, sandbox: SandboxId, placement: Placement, cold: bool) {
        let Pending {
            mut work, outcome, ..
        } = self.calls[call];
        if self.context.setup.config.strategy.core_use() == CoreUse::Exclusive {
            // Only its duration matters then.
            work.cpu = 0;
        }
        self.running.insert(sandbox, call);
        self.cpu.begin(sandbox, work, placement);
        let start = Some(self.elapsed());
        if let Some(index) = outcome {
            self.context.note(index, |outcome| {
                (outcome.start, outcome.cold) = (start, cold);
                if let Placement::Core(core) = placement {
                    outcome.core = Some(core as u32);
                }
            });
        }
    }

    fn answer(&mut self, call: CallKey, refusal: Option<Refusal>) {
        let pending = self.calls[call];
        if let Some(index) = pending.outcome {
            let added = self.context.setup.overhead.saturating_add(pending.way_back);
            self.context.note(index, |outcome| {
                outcome.finish = self.elapsed().saturating_add(added);
                outcome.failure = refusal.map(|it| self.context.reason(it));
            });
        }
    }

    fn elapsed(&self) -> Micros {
        (self.cpu.now() - self.origin).saturating_add(500) / 1000
    }

    pub(super) fn now(&self) -> Duration {
        Duration::from_nanos(self.cpu.now())
    }
}

pub(super) fn describe(call: &Call) -> Request {
    Request {
        queued_bytes: call.bytes,
        payload_bytes: call.bytes,
        route: call.route.map_or(u64::MAX, u64::from),
    }
}
