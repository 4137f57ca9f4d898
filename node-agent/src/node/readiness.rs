//! A node's phase, from its first configuration to its stop.

use std::time::Duration;

use tokio::sync::watch;

use crate::common::phase::Phase;

pub(super) struct Readiness {
    phase: watch::Sender<Phase>,
    /// When the node stops waiting for `minWarm` sandboxes. `None` until it is configured.
    min_warm_by: Option<Duration>,
    has_been_ready: bool,
}

/// What keeps a node from being ready.
pub(crate) enum Unready {
    /// A function's key, which not everybody may learn.
    Warming(String),
    Because(String),
}

impl Readiness {
    pub(super) fn new() -> Self {
        Self {
            phase: watch::Sender::new(Phase::Unconfigured),
            min_warm_by: None,
            has_been_ready: false,
        }
    }

    pub(super) fn phase(&self) -> Phase {
        *self.phase.borrow()
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<Phase> {
        self.phase.subscribe()
    }

    pub(super) fn is_configured(&self) -> bool {
        self.min_warm_by.is_some()
    }

    pub(super) fn has_been_ready(&self) -> bool {
        self.has_been_ready
    }

    pub(super) fn mark_configured(&mut self, min_warm_by: Duration) {
        self.min_warm_by.get_or_insert(min_warm_by);
        self.advance(Phase::Warming);
    }

    /// A node never goes back to an earlier phase.
    pub(super) fn advance(&mut self, next: Phase) {
        if next > self.phase() {
            self.has_been_ready |= next == Phase::Ready;
            self.phase.send_replace(next);
        }
    }

    /// One that no gateway can know of closes at once.
    pub(super) fn drain(&mut self) {
        match self.has_been_ready {
            true => self.advance(Phase::Draining),
            false => self.advance(Phase::Closing),
        }
    }

    /// `warm_up` says what a configured node still waits for, given when `minWarm` stops counting.
    pub(super) fn unready(
        &self,
        warm_up: impl FnOnce(Duration) -> Option<Unready>,
    ) -> Option<Unready> {
        let because = |reason: &str| Some(Unready::Because(reason.to_owned()));
        match self.phase() {
            Phase::Unconfigured => because("waiting for the configuration"),
            Phase::Warming => self.min_warm_by.and_then(warm_up),
            Phase::Ready => None,
            Phase::Draining | Phase::Closing | Phase::Stopped => because("shutting down"),
        }
    }
}
