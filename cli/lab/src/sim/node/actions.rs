//! Carries out the scheduler's actions, and notes each call's outcome.

use std::time::Duration;

use corelane_model::Strategy;
use corelane_scheduler::{Action, CallId, Placement, Refusal, SandboxId};

use super::{Node, Pending};
use crate::Micros;
use crate::sim::cpu::Work;
use crate::sim::nanos;

impl Node<'_> {
    pub(in crate::sim) fn act(&mut self) {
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

    fn run(&mut self, call: CallId, sandbox: SandboxId, placement: Placement, cold: bool) {
        let Pending {
            mut work, outcome, ..
        } = self.calls[call];
        if placement != Placement::Shared
            && self.context.setup.config.strategy != Strategy::Adaptive
        {
            // With a core to itself, only its duration matters.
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

    pub(super) fn answer(&mut self, call: CallId, refusal: Option<Refusal>) {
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
}
