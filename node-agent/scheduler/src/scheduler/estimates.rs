//! Carries what is known of a function from one scheduler to another.

use std::time::Duration;

use super::Scheduler;
use crate::{Estimates, RevisionId};

impl Scheduler {
    /// `None` if nothing is known.
    pub fn export_estimates(&self, function: RevisionId) -> Option<Estimates> {
        let estimates = Estimates {
            recent: self.functions.get(function)?.history.recent().collect(),
            cold_start: self.pool.stock(function).cold_start,
            classes: self.queue.backlog.known(function).export(),
        };
        (estimates != Estimates::default()).then_some(estimates)
    }

    /// What this scheduler has learned by itself stays.
    pub fn import_estimates(&mut self, now: Duration, function: RevisionId, estimates: Estimates) {
        self.advance(now);
        if !self.is_active(function) {
            return;
        }
        let history = &mut self.functions[function].history;
        if history.expected().is_none() {
            for duration in estimates.recent {
                history.record_finish(duration, self.config.history_size);
            }
        }
        if let (None, Some(time)) = (self.pool.stock(function).cold_start, estimates.cold_start) {
            self.pool.record_cold_start(function, time);
        }
        let profile = self.queue.backlog.profile(function);
        for class in estimates.classes {
            profile.import(class);
        }
        self.queue.backlog.touch(function);
        self.queue.holdings.touch(function);
        self.settle();
    }
}
