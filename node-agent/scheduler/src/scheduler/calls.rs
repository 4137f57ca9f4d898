//! Events about calls.

use std::time::Duration;

use super::Scheduler;
use crate::adaptive::job::Role;
use crate::estimates::share::Reading;
use crate::node::queue::Stage;
use crate::{Action, CallId, Nanos, Refusal, Request, RevisionId, SandboxId, Usage, nanos};

impl Scheduler {
    /// The call gets one `Run`, `Join` or `Refuse`, unless it is cancelled first.
    pub fn handle_arrival(
        &mut self,
        now: Duration,
        revision: RevisionId,
        request: Request,
    ) -> CallId {
        self.handle_late_arrival(now, Duration::ZERO, revision, request)
    }

    /// The same for a call that has `waited` elsewhere, and is ranked by when it first arrived.
    /// `max_wait` counts from now.
    pub fn handle_late_arrival(
        &mut self,
        now: Duration,
        waited: Duration,
        revision: RevisionId,
        request: Request,
    ) -> CallId {
        self.advance(now);
        self.admit(nanos(waited), None, revision, request)
    }

    pub(super) fn admit(
        &mut self,
        waited: Nanos,
        parent: Option<CallId>,
        revision: RevisionId,
        request: Request,
    ) -> CallId {
        if !self.is_active(revision) {
            return self.turn_away(Refusal::Removed);
        }
        if let Some(refusal) = self.refusal_for(revision) {
            return self.turn_away(refusal);
        }
        if let Some(refusal) = parent.and_then(|it| self.learn_chain(it, revision)) {
            return self.turn_away(refusal);
        }
        self.watch_if_caller(revision);
        let history = &mut self.revisions[revision].history;
        let mut outlook = history.record_arrival(self.now, &mut self.window);
        outlook.away = waited.min(self.now);
        outlook.arrival -= outlook.away;
        if parent.is_none()
            && let Some(sandbox) = self.shortcut(revision)
        {
            let call = (self.queue).insert(revision, Stage::Running(sandbox), &request, outlook);
            if self.is_adaptive() {
                (self.adaptive.turns).note_turn(self.revisions[revision].tenant);
                self.run_now(call, sandbox, false);
            } else {
                self.run(call, sandbox, false);
            }
            return call;
        }
        let call = self
            .queue
            .insert(revision, Stage::Ranked, &request, outlook);
        if let Some(parent) = parent {
            self.queue.adopt(parent, call);
        }
        if self.pool.of(revision).live == 0 {
            // The image can download while the call waits for a core.
            self.prepare(revision);
        }
        self.settle();

        // The limits come last, so that a call that need not wait is never refused.
        self.shed_for(call);
        call
    }

    /// Ignored once the call runs. A sandbox that is starting for it is kept.
    pub fn handle_cancel(&mut self, now: Duration, call: CallId) {
        self.advance(now);
        if self.is_waiting(call) {
            self.queue.remove(call);
            self.settle();
        }
    }

    /// A call that failed counts in the history too, since it held the core. Its sandbox is
    /// stopped unless it is `reusable`, once any other calls in it have ended. `usage` is the
    /// sandbox's during the whole call, if that was measured.
    pub fn handle_finish(
        &mut self,
        now: Duration,
        id: CallId,
        reusable: bool,
        usage: Option<Usage>,
    ) {
        self.advance(now);
        let Some(sandbox) = self.sandbox_of(id) else {
            return;
        };
        self.note_answer(id);
        let call = &self.queue[id];
        let (revision, kind, elapsed) = (call.revision, call.kind, self.now - call.since);
        let ran = self.time_on_core(id, sandbox);
        let time = ran.map_or(elapsed, |(time, _)| time);
        let history = &mut self.revisions[revision].history;
        history.record_finish(time, self.config.history_size);
        if let Some((time, contenders)) = ran {
            let (cpu, delay) = usage.map_or((time, 0), |it| (nanos(it.cpu), nanos(it.delay)));
            let reading = Reading {
                cpu,
                delay,
                time,
                contenders,
            };
            (self.queue.backlog.profile(revision)).learn(kind, reading);
        }
        self.revisions[revision].habits.note_finish();
        self.queue.occupancy.touch(revision);
        self.close(id, sandbox, reusable);
    }

    /// Stands for `handle_finish` if the call never reached its revision, so that nothing is
    /// learned from it.
    pub fn handle_unrun(&mut self, now: Duration, call: CallId, reusable: bool) {
        self.advance(now);
        if let Some(sandbox) = self.sandbox_of(call) {
            self.close(call, sandbox, reusable);
        }
    }

    pub(crate) fn is_waiting(&self, call: CallId) -> bool {
        let stage = self.queue.get(call).map(|call| call.stage);
        stage.is_some_and(|stage| !matches!(stage, Stage::Running(_)))
    }

    pub(super) fn sandbox_of(&self, call: CallId) -> Option<SandboxId> {
        match self.queue.get(call)?.stage {
            Stage::Running(sandbox) => Some(sandbox),
            _ => None,
        }
    }

    fn close(&mut self, call: CallId, sandbox: SandboxId, reusable: bool) {
        let lender = self.lender_to(call);
        self.queue.remove(call);
        let reusable = self.leave_sandbox(call, sandbox, reusable);
        let job = reusable.and_then(|_| self.end_job(sandbox));
        if let Some(lender) = lender {
            self.end_loan(lender);
        }
        match reusable {
            None => {}
            Some(true) if self.is_active(self.pool[sandbox].revision) => {
                self.rest(sandbox, job.is_some_and(|it| it.role == Role::Paused));
            }
            Some(_) => self.stop(sandbox),
        }
        self.settle();
    }

    pub(super) fn refuse(&mut self, call: CallId, refusal: Refusal) {
        self.queue.remove(call);
        self.actions.push_back(Action::Refuse { call, refusal });
    }

    pub(super) fn refuse_all(&mut self, revision: RevisionId, stages: &[Stage], refusal: Refusal) {
        for &stage in stages {
            while let Some(call) = self.queue.first(revision, stage) {
                self.refuse(call, refusal);
            }
        }
    }

    fn turn_away(&mut self, refusal: Refusal) -> CallId {
        let call = self.queue.spend_id();
        self.actions.push_back(Action::Refuse { call, refusal });
        call
    }
}
