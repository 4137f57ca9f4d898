//! Stands in for the agent: carries out the scheduler's actions, and notes each call's outcome.

use std::time::Duration;

use corelane_scheduler::{
    Action, CallId, Config, FunctionId, FunctionSpec, Placement, Refusal, SandboxId, Scheduler,
    Strategy,
};
use slotmap::SecondaryMap;

use super::cpu::{Cpu, Work};
use super::{Endless, NEVER, Nanos, Setup};
use crate::{Call, Micros, Names, Outcome, Workload};

/// More than any node holds. It bounds what a trace's count of warm sandboxes can cost.
const MOST_WARM_CALLS: usize = 10_000;

pub(super) struct Node<'a> {
    setup: &'a Setup,
    name: u32,
    outcomes: &'a mut [Outcome],
    reasons: &'a mut Names,
    scheduler: Scheduler,
    cpu: Cpu<Job>,
    /// When the warm-up ended and the workload's time began.
    origin: Nanos,
    /// For each of the workload's functions.
    ids: Vec<Option<FunctionId>>,
    cold_starts: SecondaryMap<FunctionId, Nanos>,
    calls: SecondaryMap<CallId, Pending>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Job {
    Start(SandboxId),
    Call(CallId),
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
        }
    }

    /// Adds the functions that `calls` need, and warms each in turn as `corelane bench` does.
    pub(super) fn deploy<'c>(
        &mut self,
        workload: &Workload,
        idle: &[Micros],
        calls: impl Iterator<Item = &'c Call>,
    ) -> Result<(), Endless> {
        let setup = self.setup;
        let mut is_called = vec![false; workload.functions.len()];
        calls.for_each(|call| is_called[call.function as usize] = true);
        self.ids = vec![None; is_called.len()];
        let most_at_once = match setup.config.strategy {
            Strategy::Shared => MOST_WARM_CALLS,
            _ => setup.config.cores,
        };
        for index in (0..is_called.len()).filter(|&index| is_called[index]) {
            let function = &workload.functions[index];
            let spec = FunctionSpec {
                memory: setup.memory.resolve(function.memory),
                min_warm: setup.min_warm,
                ..FunctionSpec::default()
            };
            let id = self.scheduler.add_function(self.now(), spec);
            self.ids[index] = Some(id);
            let cold_start = setup.cold_start.resolve(function.cold_start);
            self.cold_starts.insert(id, nanos(cold_start));
            self.act();

            let duration = nanos(idle[index].saturating_sub(setup.overhead));
            let work = Work { duration, cpu: 0 };
            for _ in 0..most_at_once.min(setup.warm.resolve(function.warm) as usize) {
                self.arrive(id, 0, work, None);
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
            let work = Work {
                duration: nanos(call.duration),
                cpu: nanos(call.cpu),
            };
            let function = self.ids[call.function as usize].unwrap_or_default();
            self.arrive(function, call.bytes, work, Some(index));
        }
        self.drain()
    }

    fn arrive(&mut self, function: FunctionId, bytes: u64, work: Work, outcome: Option<usize>) {
        let request = corelane_scheduler::Request {
            queued_bytes: bytes,
            payload_bytes: bytes,
            route: 0,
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
        let timeout = timeout.map_or(NEVER, |due| due.as_nanos() as Nanos);
        let job = self.cpu.run_until(limit.min(timeout));
        if self.cpu.now() == NEVER {
            return Err(Endless);
        }
        match job {
            Some(Job::Start(sandbox)) => self.scheduler.handle_ready(self.now(), sandbox),
            Some(Job::Call(call)) => {
                self.answer(call, None);
                self.scheduler.handle_finish(self.now(), call, true, None);
            }
            None if timeout <= limit => self.scheduler.handle_timeout(self.now()),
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
                        self.cpu.begin(Job::Start(sandbox), work, placement);
                    }
                },
                Action::Run {
                    call,
                    placement,
                    cold_start,
                    ..
                } => self.run(call, placement, cold_start.is_some()),
                Action::Freeze { .. } => {}
                Action::Pause { .. } | Action::Resume { .. } | Action::Measure { .. } => {}
                Action::Stop { sandbox } => self.scheduler.handle_gone(self.now(), sandbox),
                Action::Refuse { call, refusal } => self.answer(call, Some(refusal)),
            }
        }
    }

    fn run(&mut self, call: CallId, placement: Placement, cold: bool) {
        let Pending { work, outcome } = self.calls[call];
        self.cpu.begin(Job::Call(call), work, placement);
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

fn reason(refusal: Refusal) -> &'static str {
    match refusal {
        Refusal::QueueFull | Refusal::QueueBytes => "QueueFull",
        Refusal::WaitedTooLong => "WaitedTooLong",
        Refusal::TooLarge => "ExceedsMemoryPool",
        Refusal::Removed | Refusal::PrepareFailed(_) | Refusal::StartFailed(_) => "StartFailed",
    }
}
