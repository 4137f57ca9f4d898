//! Carries what is known of a revision from one scheduler to another.

use std::time::Duration;

use super::Scheduler;
use crate::{Estimates, RevisionId};

impl Scheduler {
    /// `None` if nothing is known.
    pub fn export_estimates(&self, revision: RevisionId) -> Option<Estimates> {
        let estimates = Estimates {
            recent: self.revisions.get(revision)?.history.recent().collect(),
            cold_start: self.pool.of(revision).cold_start,
            classes: self.queue.backlog.known(revision).export(),
        };
        (estimates != Estimates::default()).then_some(estimates)
    }

    /// What this scheduler has learned by itself stays.
    pub fn import_estimates(&mut self, now: Duration, revision: RevisionId, estimates: Estimates) {
        self.advance(now);
        if !self.is_active(revision) {
            return;
        }
        let history = &mut self.revisions[revision].history;
        if history.expected().is_none() {
            for duration in estimates.recent {
                history.record_finish(duration, self.config.history_size);
            }
        }
        if let (None, Some(time)) = (self.pool.of(revision).cold_start, estimates.cold_start) {
            self.pool.record_cold_start(revision, time);
        }
        let profile = self.queue.backlog.profile(revision);
        for class in estimates.classes {
            profile.import(class);
        }
        self.queue.backlog.touch(revision);
        self.queue.occupancy.touch(revision);
        self.settle();
    }
}
