//! Stands in for the agent: carries out the scheduler's actions, and notes each call's outcome.

use std::time::Duration;

use corelane_scheduler::{
    Action, CallId, Config, FunctionId, FunctionSpec, Placement, Refusal, Request, SandboxId,
    Scheduler, Strategy,
};
use slotmap::SecondaryMap;

use super::cpu::{Cpu, Work};
use super::{Endless, NEVER, Nanos, Setup};
use crate::{Call, Micros, Names, Outcome, Workload};

/// More than any node holds. It bounds what a trace's count of warm sandboxes can cost.
const MOST_WARM_CALLS: usize = 10_000;
/// Timeouts in a row. A paused call takes two a second, so this is days in which nothing ends.
const MOST_TIMEOUTS: usize = 1_000_000;
/// Beyond that, each running call may take enough for the reviews of a lifetime.
const MOST_REVIEWS: usize = 20_000;

pub(super) struct Node<'a> {
    setup: &'a Setup,
    name: u32,
    outcomes: &'a mut [Outcome],
    reasons: &'a mut Names,
    scheduler: Scheduler,
    cpu: Cpu,
    /// When the warm-up ended and the workload's time began.
    origin: Nanos,
    /// For each of the workload's functions.
    ids: Vec<Option<FunctionId>>,
    cold_starts: SecondaryMap<FunctionId, Nanos>,
    calls: SecondaryMap<CallId, Pending>,
    running: SecondaryMap<SandboxId, CallId>,
    /// Since a call last came or ended.
    timeouts: usize,
}

#[derive(Clone, Copy)]
struct Pending {
    work: Work,
    /// An index into the outcomes. A warm-up call has none.
    outcome: Option<usize>,
}

impl<'a> Node<'a> {
    pub(super) fn new(
        setup: &'a Setup,
        name: u32,
        outcomes: &'a mut [Outcome],
        reasons: &'a mut Names,
    ) -> Self {
        Self {
            setup,
            name,
            outcomes,
            reasons,
            scheduler: Scheduler::new(Config {
                // Freezing costs nothing here, so it needs no timer.
                idle_grace: Duration::MAX,
                ..setup.config
            }),
            cpu: Cpu::new(setup.config.cores),
            origin: 0,
            ids: Vec::new(),
            cold_starts: SecondaryMap::new(),
            calls: SecondaryMap::new(),
            running: SecondaryMap::new(),
            timeouts: 0,
        }
    }

    /// Adds the functions that `calls` need, and warms each in turn as `corelane bench` does.
    pub(super) fn deploy<'c>(
        &mut self,
        workload: &Workload,
        typical: impl Fn() -> &'c [Option<Call>],
        calls: impl Iterator<Item = &'c Call>,
    ) -> Result<(), Endless> {
        let setup = self.setup;
        let mut is_called = vec![false; workload.functions.len()];
        calls.for_each(|call| is_called[call.function as usize] = true);
        self.ids = vec![None; is_called.len()];
        let mut tenants = Names::default();
        let most_at_once = match setup.config.strategy {
            Strategy::Shared => MOST_WARM_CALLS,
            _ => setup.config.cores,
        };
        for index in (0..is_called.len()).filter(|&index| is_called[index]) {
            let function = &workload.functions[index];
            let spec = FunctionSpec {
                memory: setup.memory.resolve(function.memory),
                min_warm: setup.min_warm,
                tenant: namespace(&function.name).map_or(0, |it| 1 + u64::from(tenants.intern(it))),
                pausable: true,
            };
            let id = self.scheduler.add_function(self.now(), spec);
            self.ids[index] = Some(id);
            let cold_start = setup.cold_start.resolve(function.cold_start);
            self.cold_starts.insert(id, nanos(cold_start));
            self.act();

            for _ in 0..most_at_once.min(setup.warm.resolve(function.warm) as usize) {
                self.arrive(&typical()[index].unwrap_or_default(), None);
            }
            self.drain()?;
        }
        self.origin = self.cpu.now();
        Ok(())
    }

    /// Takes calls in arrival order, each with the index of its outcome.
    pub(super) fn serve<'c>(
        &mut self,
        calls: impl Iterator<Item = (usize, &'c Call)>,
    ) -> Result<(), Endless> {
        for (index, call) in calls {
            let arrival = self.origin.saturating_add(nanos(call.arrival));
            while self.step(arrival)? {}
            self.outcomes[index] = Outcome {
                function: call.function,
                arrival: call.arrival,
                node: Some(self.name),
                ..Outcome::default()
            };
            self.arrive(call, Some(index));
        }
        self.drain()
    }

    fn arrive(&mut self, call: &Call, outcome: Option<usize>) {
        let function = self.ids[call.function as usize].unwrap_or_default();
        let request = Request {
            queued_bytes: call.bytes,
            payload_bytes: call.bytes,
            route: call.route.map_or(u64::MAX, u64::from),
        };
        let work = Work {
            duration: nanos(call.duration),
            cpu: nanos(call.cpu),
        };
        let call = self.scheduler.handle_arrival(self.now(), function, request);
        self.calls.insert(call, Pending { work, outcome });
        self.act();
    }

    fn drain(&mut self) -> Result<(), Endless> {
        while !self.cpu.is_idle() {
            self.step(NEVER)?;
        }
        Ok(())
    }

    /// Handles the next event due by `limit` and says so, or else moves the clock to `limit`.
    /// Within an instant, finishes come first, then timeouts, then arrivals.
    fn step(&mut self, limit: Nanos) -> Result<bool, Endless> {
        let timeout = self.scheduler.poll_timeout();
        let timeout = timeout.map_or(NEVER, |due| due.max(self.now()).as_nanos() as Nanos);
        let ended = self.cpu.run_until(limit.min(timeout));
        let is_timeout = ended.is_none() && timeout <= limit;
        self.timeouts = if is_timeout { self.timeouts + 1 } else { 0 };
        let most_timeouts = MOST_TIMEOUTS + MOST_REVIEWS * self.running.len();
        if self.cpu.now() == NEVER || self.timeouts > most_timeouts {
            return Err(Endless);
        }
        match ended.map(|sandbox| (sandbox, self.running.remove(sandbox))) {
            Some((sandbox, None)) => self.scheduler.handle_ready(self.now(), sandbox),
            Some((_, Some(call))) => {
                self.answer(call, None);
                let cpu = Duration::from_nanos(self.calls[call].work.cpu);
                self.scheduler
                    .handle_finish(self.now(), call, true, Some(cpu));
            }
            None if is_timeout => self.scheduler.handle_timeout(self.now()),
            None => return Ok(false),
        }
        self.act();
        Ok(true)
    }

    fn act(&mut self) {
        while let Some(action) = self.scheduler.poll_action() {
            match action {
                Action::Prepare { function } => {
                    self.scheduler.handle_prepared(self.now(), function, true);
                }
                Action::Start {
                    sandbox,
                    function,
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
                Action::Freeze { .. } => {}
                Action::Pause { sandbox } => self.cpu.pause(sandbox),
                Action::Resume { sandbox, placement } => {
                    self.cpu.resume(sandbox, placement, nanos(self.setup.pause));
                }
                Action::Measure { sandbox } => {
                    let cpu = Duration::from_nanos(self.cpu.used(sandbox));
                    self.scheduler.handle_cpu(self.now(), sandbox, cpu);
                }
                Action::Stop { sandbox } => self.scheduler.handle_gone(self.now(), sandbox),
                Action::Refuse { call, refusal } => self.answer(call, Some(refusal)),
            }
        }
    }

    fn run(&mut self, call: CallId, sandbox: SandboxId, placement: Placement, cold: bool) {
        let Pending { mut work, outcome } = self.calls[call];
        if placement != Placement::Shared && self.setup.config.strategy != Strategy::Adaptive {
            // With a core to itself, only its duration matters.
            work.cpu = 0;
        }
        self.running.insert(sandbox, call);
        self.cpu.begin(sandbox, work, placement);
        let start = Some(self.elapsed());
        if let Some(outcome) = outcome.map(|index| &mut self.outcomes[index]) {
            (outcome.start, outcome.cold) = (start, cold);
            if let Placement::Core(core) = placement {
                outcome.core = Some(core as u32);
            }
        }
    }

    fn answer(&mut self, call: CallId, refusal: Option<Refusal>) {
        if let Some(index) = self.calls[call].outcome {
            self.outcomes[index].finish = self.elapsed().saturating_add(self.setup.overhead);
            self.outcomes[index].failure = refusal.map(|it| self.reasons.intern(reason(it)));
        }
    }

    fn now(&self) -> Duration {
        Duration::from_nanos(self.cpu.now())
    }

    fn elapsed(&self) -> Micros {
        (self.cpu.now() - self.origin).saturating_add(500) / 1000
    }
}

fn nanos(time: Micros) -> Nanos {
    time.saturating_mul(1000)
}

/// Of a function named `namespace/name`.
fn namespace(function: &str) -> Option<&str> {
    let (namespace, name) = function.split_once('/')?;
    (!name.contains('/')).then_some(namespace)
}

fn reason(refusal: Refusal) -> &'static str {
    match refusal {
        Refusal::QueueFull | Refusal::QueueBytes => "QueueFull",
        Refusal::WaitedTooLong => "WaitedTooLong",
        Refusal::TooLarge => "ExceedsMemoryPool",
        Refusal::Removed | Refusal::PrepareFailed(_) | Refusal::StartFailed(_) => "StartFailed",
    }
}
