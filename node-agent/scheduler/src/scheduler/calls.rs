//! Events about calls.

use std::time::Duration;

use super::Scheduler;
use crate::queue::Stage;
use crate::{Action, CallId, FunctionId, Refusal, Request, SandboxId};

impl Scheduler {
    /// The call gets one `Run` or one `Refuse`, unless it is cancelled first.
    pub fn handle_arrival(
        &mut self,
        now: Duration,
        function: FunctionId,
        request: Request,
    ) -> CallId {
        self.advance(now);
        if !self.is_active(function) {
            return self.turn_away(Refusal::Removed);
        }
        if self.is_too_large(function) {
            return self.turn_away(Refusal::TooLarge);
        }
        let history = &mut self.functions[function].history;
        let outlook = history.record_arrival(self.now, &mut self.window);
        let priority = self.config.strategy.priority(&outlook);
        let call = self.queue.insert(
            function,
            Stage::Ranked,
            request.queued_bytes,
            outlook,
            priority,
        );
        if self.pool.stock(function).live == 0 {
            // The image can download while the call waits for a core.
            self.prepare(function);
        }
        self.settle();

        // The limits come last, so that a call that need not wait is never refused.
        if let Some(refusal) = self.overflow()
            && self.queue.get(call).is_some_and(|it| it.stage.is_queued())
        {
            self.refuse(call, refusal);
            self.settle();
        }
        call
    }

    /// Ignored once the call runs. A sandbox that is starting for it is kept.
    pub fn handle_cancel(&mut self, now: Duration, call: CallId) {
        self.advance(now);
        let stage = self.queue.get(call).map(|call| call.stage);
        if matches!(stage, Some(Stage::Ranked | Stage::Parked | Stage::Cold)) {
            self.queue.remove(call);
            self.settle();
        }
    }

    /// A call that failed counts in the history too, since it held the core. Its sandbox is
    /// stopped unless it is `reusable`.
    pub fn handle_finish(
        &mut self,
        now: Duration,
        id: CallId,
        reusable: bool,
        _cpu: Option<Duration>,
    ) {
        self.advance(now);
        let Some(call) = self.queue.get(id) else {
            return;
        };
        let Stage::Running(sandbox) = call.stage else {
            return;
        };
        let function = call.function;
        let history = &mut self.functions[function].history;
        history.record_finish(self.now - call.since, self.config.history_size);
        self.queue.remove(id);
        if reusable && self.is_active(function) {
            self.rest(sandbox);
        } else {
            self.stop(sandbox);
        }
        self.settle();
    }

    /// `cpu` is what the sandbox has used since its call began.
    pub fn handle_cpu(&mut self, now: Duration, _sandbox: SandboxId, _cpu: Duration) {
        self.advance(now);
    }

    pub(super) fn refuse(&mut self, call: CallId, refusal: Refusal) {
        self.queue.remove(call);
        self.actions.push_back(Action::Refuse { call, refusal });
    }

    pub(super) fn refuse_all(&mut self, function: FunctionId, stages: &[Stage], refusal: Refusal) {
        for &stage in stages {
            while let Some(call) = self.queue.first(function, stage) {
                self.refuse(call, refusal);
            }
        }
    }

    fn turn_away(&mut self, refusal: Refusal) -> CallId {
        let call = self.queue.spend_id();
        self.actions.push_back(Action::Refuse { call, refusal });
        call
    }

    fn overflow(&self) -> Option<Refusal> {
        if self.queue.queued_calls() > self.config.max_calls {
            Some(Refusal::QueueFull)
        } else if self.queue.queued_bytes() > self.config.max_bytes.into() {
            Some(Refusal::QueueBytes)
        } else {
            None
        }
    }
}
