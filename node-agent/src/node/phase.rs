//! A node's life, from its first configuration to its stop.

use corelane_scheduler::RevisionId;
use tokio::sync::watch;

use super::{Node, state::State};
use crate::common::phase::Phase;

/// What keeps a node from being ready.
pub(crate) enum Unready {
    /// A function's key, which not everybody may learn.
    Warming(String),
    Because(String),
}

impl Node {
    /// Says that the first full configuration is in.
    pub fn mark_configured(&self) {
        self.update(State::mark_configured);
    }

    pub(crate) fn phase(&self) -> watch::Receiver<Phase> {
        self.0.state.lock().phase.subscribe()
    }

    /// What keeps the node from being ready, if anything does.
    pub(crate) fn unready_reason(&self) -> Option<Unready> {
        self.0.state.lock().unready_reason()
    }

    /// Turns unready, and hands to peers every call that they take. One that no gateway can
    /// know of closes at once.
    pub(crate) fn drain(&self) {
        self.update(|state| match state.has_been_ready {
            true => state.advance_phase(Phase::Draining),
            false => state.advance_phase(Phase::Closing),
        });
    }

    /// Has every connection closed once it has had its answers.
    pub(crate) fn close(&self) {
        self.update(|state| state.advance_phase(Phase::Closing));
    }

    /// Refuses the queued calls, and ends every sandbox.
    pub(crate) async fn stop(&self) {
        self.update(|state| state.advance_phase(Phase::Stopped));
        for function in self.functions() {
            self.remove(&function);
        }
        self.0.runtime.shutdown().await;
        self.0.observer.log().flush();
    }
}

impl State {
    pub(super) fn current_phase(&self) -> Phase {
        *self.phase.borrow()
    }

    /// A node never goes back to an earlier phase.
    fn advance_phase(&mut self, next: Phase) {
        if next > self.current_phase() {
            self.phase.send_replace(next);
        }
    }

    fn mark_configured(&mut self) {
        self.is_configured = true;
        if self.current_phase() == Phase::Unconfigured {
            self.claim_inheritance();
            self.phase.send_replace(Phase::Warming);
            self.ready_by = self.now.saturating_add(self.resources.max_warm_up);
        }
        self.check_ready();
    }

    pub(super) fn check_ready(&mut self) {
        if self.current_phase() == Phase::Warming
            && self.runc_problem().is_none()
            && self.warming_function().is_none()
        {
            self.phase.send_replace(Phase::Ready);
            self.has_been_ready = true;
        }
    }

    fn unready_reason(&self) -> Option<Unready> {
        let because = |reason: &str| Some(Unready::Because(reason.to_owned()));
        match self.current_phase() {
            Phase::Unconfigured => because("waiting for the configuration"),
            Phase::Warming => match self.runc_problem() {
                Some(problem) => because(problem),
                None => (self.warming_function()).map(|key| Unready::Warming(key.to_owned())),
            },
            Phase::Ready => None,
            Phase::Draining | Phase::Closing | Phase::Stopped => because("shutting down"),
        }
    }

    /// A broken or very slow function must not keep the node from serving the others.
    fn warming_function(&self) -> Option<&str> {
        let is_awaited = |id: RevisionId| {
            let deployed = &self.revisions[id];
            let keeps_warm = deployed.revision.min_warm > 0 && self.now <= self.ready_by;
            let wants_warmth = keeps_warm || self.is_inheriting(id);
            wants_warmth && deployed.failure.is_none() && self.scheduler.is_warming(id)
        };
        let mut functions = self.functions.iter();
        let (key, _) = functions.find(|(_, function)| is_awaited(function.serving))?;
        Some(key)
    }
}
