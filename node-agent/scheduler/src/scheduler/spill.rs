//! What spill-over asks of a node: how long a call would wait here, and for what.

mod gauges;
mod needs;

use std::time::Duration;

use corelane_model::Strategy;

use super::Scheduler;
use super::revisions::Image;
use crate::adaptive::job::Role;
use crate::forecast::{Begun, Forecast, Need, band};
use crate::node::queue::Stage;
use crate::{CallId, MILLISECOND, Nanos, Request, RevisionId, SECOND};

/// A forecast looks at no more than this many calls that have begun, for each core.
const MOST_BEGUN: usize = 16;
/// Stands in for the time to fetch an image.
const PULL: Nanos = 2 * SECOND;

impl Scheduler {
    /// The cores that no call wants.
    pub(crate) fn spare_cores(&self) -> usize {
        if self.queue.queued_calls() > 0 {
            return 0;
        }
        self.config.cores - self.busy_cores()
    }

    /// Whether a call is plainly best served here. That holds even if it is cold, as it can still
    /// move while its sandbox starts.
    pub(crate) fn has_core_for(&self, revision: RevisionId) -> bool {
        self.is_active(revision)
            && self.refusal_for(revision).is_none()
            && (self.can_join(revision) || self.spare_cores() > 0 && !self.is_blocked(revision))
    }

    /// Starts one more sandbox in free memory, unless one is idle or on its way.
    pub(crate) fn warm_for_peers(&mut self, revision: RevisionId) {
        let own_pool = self.pool.of(revision);
        if own_pool.idle() + own_pool.starting() == 0
            && self.fits_freely(revision)
            && !self.is_in_doubt(revision)
            && !self.is_warming(revision)
        {
            self.prewarm(Duration::from_nanos(self.now), revision, own_pool.live + 1);
        }
    }

    /// Since when a call that has not started has waited, and what it needs.
    pub(crate) fn waiting(&self, id: CallId) -> Option<(Nanos, Need)> {
        let call = self.is_waiting(id).then(|| &self.queue[id])?;
        Some((call.since, self.need_of(call.revision, call.kind)))
    }

    pub(crate) fn forecast(&mut self, now: Nanos) -> Forecast {
        self.now = self.now.max(now);
        self.price_queue();
        let workload = &self.queue.workload;
        let some = workload.begun().take(MOST_BEGUN * self.config.cores);
        let mut begun: Vec<_> = some.map(|call| self.begun(call)).collect();
        begun.sort_by_key(|it| it.key);
        let strategy = self.config.strategy;
        let ages = matches!(strategy, Strategy::Eect | Strategy::Rect);
        let oldest = self.queue.oldest().filter(|_| ages);
        Forecast {
            cores: self.config.cores,
            sharers: (!strategy.pins()).then(|| workload.begun_calls() as u64),
            seniority: oldest.map_or(0, |call| self.now - self.queue[call].since),
            begun,
            piles: workload.piles,
            booked: Vec::new(),
        }
    }

    /// The time that a call would lose if it arrived now, or `None` if it would be refused.
    pub(crate) fn wait_of_new(
        &self,
        forecast: &Forecast,
        revision: RevisionId,
        need: Need,
        request: &Request,
    ) -> Option<Nanos> {
        let wait = self.wait(forecast, revision, need, 0);
        let has_room =
            self.has_queue_room(revision, forecast.booked.len() + 1, request.queued_bytes);
        let must_queue = self.spare_cores() <= forecast.booked.len() && wait > 0;
        (self.refusal_for(revision).is_none() && (has_room || !must_queue)).then_some(wait)
    }

    /// What a waiting call has yet to lose, if `behind` of its like came after it.
    pub(crate) fn wait_of_queued(
        &self,
        forecast: &Forecast,
        id: CallId,
        need: Need,
        behind: u64,
    ) -> Nanos {
        let call = &self.queue[id];
        // A wait that has outlasted its estimate is likely to go on.
        let waited = self.now - call.since;
        match call.stage {
            Stage::Ranked => self.wait(forecast, call.revision, need, behind + 1),
            Stage::Cold => {
                let start = need.start.abs_diff(waited);
                start.min(self.reuse(forecast, call.revision, need, 0))
            }
            _ => PULL.max(waited).saturating_add(need.start),
        }
    }

    /// It needs a core, and either a sandbox that frees up or one that is started.
    fn wait(&self, forecast: &Forecast, revision: RevisionId, need: Need, behind: u64) -> Nanos {
        if self.can_join(revision) {
            return 0;
        }
        let ahead = self
            .like_calls_ahead(forecast, revision, need)
            .saturating_sub(behind);
        let core =
            (forecast.wait(need, behind)).max(self.within_share(forecast, revision, need, ahead));
        let reuse = self.reuse(forecast, revision, need, ahead);
        if self.may_not_start(revision) || self.pool.is_at_max(revision) && reuse < Nanos::MAX {
            return core.max(reuse);
        }
        let mut start = need.start;
        if self.revisions[revision].image != Image::Present {
            start = start.saturating_add(PULL);
        }
        if !(self.fits(revision, self.pool.memory().idle) && self.can_fit_tenant(revision)) {
            // Memory comes free as calls end, and those that are queued want it too.
            let soonest = forecast.begun.iter().map(|it| it.left).min();
            let everyone = Need {
                key: Nanos::MAX,
                ..need
            };
            let queue = forecast.wait(everyone, behind);
            start = start.saturating_add(soonest.unwrap_or(0).max(queue));
        }
        core.max(reuse).min(core.saturating_add(start))
    }

    /// The revision's queued and booked calls that would not go after one with this need.
    fn like_calls_ahead(&self, forecast: &Forecast, revision: RevisionId, need: Need) -> u64 {
        let booked = forecast.booked.iter().filter(|it| it.0 == revision);
        let queued = self.queue.workload.parts(revision).iter().copied();
        let contenders = queued.chain(booked.map(|it| (1, it.1)));
        let ahead = contenders.filter(|(_, other)| band(other.key) <= band(need.key));
        ahead.map(|(calls, _)| calls).sum()
    }

    /// How long until the tenant's limit on cores lets the call run.
    fn within_share(
        &self,
        forecast: &Forecast,
        revision: RevisionId,
        need: Need,
        ahead: u64,
    ) -> Nanos {
        let Some(most) = self.config.tenant_cores() else {
            return 0;
        };
        let tenant = |revision| self.revisions.get(revision).map(|it| it.tenant);
        let is_ahead = |it: &&Begun| {
            it.is_heavy && it.key <= need.key && tenant(it.revision) == tenant(revision)
        };
        let lefts = forecast.begun.iter().filter(is_ahead).map(|it| it.left);
        let unserved = (lefts.clone().count() as u64 + ahead).checked_sub(most as u64);
        unserved.map_or(0, |it| turn(lefts.min(), need.work, it, most))
    }

    /// How long until one of the revision's present sandboxes is free for the call.
    fn reuse(&self, forecast: &Forecast, revision: RevisionId, need: Need, ahead: u64) -> Nanos {
        let own_pool = self.pool.of(revision);
        let Some(unserved) = ahead.checked_sub(own_pool.idle() as u64) else {
            return 0;
        };
        if own_pool.ready() == 0 {
            return Nanos::MAX;
        }
        let running = (forecast.begun.iter()).filter(|it| it.revision == revision && !it.is_start);
        turn(
            running.map(|it| it.left).min(),
            need.time,
            unserved,
            own_pool.ready(),
        )
    }

    fn begun(&self, id: CallId) -> Begun {
        let call = &self.queue[id];
        let (revision, age) = (call.revision, self.now - call.since);
        let (is_start, job) = match call.stage {
            Stage::Running(sandbox) => (false, self.adaptive.jobs.get(sandbox)),
            _ => (true, None),
        };
        let left = match job {
            Some(job) if job.role == Role::Paused => job.left,
            // The job's own figure is only as fresh as its last review.
            Some(job) => {
                let age = job.age + (self.now - job.since);
                let known = self.queue.backlog.known(revision).left(call.kind, age);
                known.unwrap_or(job.guess_left(age))
            }
            None if is_start => self.cold_start(revision).abs_diff(age),
            None => (self.need_of(revision, call.kind).time).abs_diff(age),
        };
        // Under `Adaptive` it gives way to a call that is a fifth and a millisecond shorter.
        let key = (left - left / 5).saturating_sub(MILLISECOND);
        Begun {
            revision,
            is_start,
            key: if self.is_adaptive() { key } else { 0 },
            left,
            is_heavy: job.is_none_or(|job| job.role != Role::Guest),
        }
    }
}

/// When one of `places` is free for a call, if `unserved` that take `each` wait for them too.
fn turn(soonest: Option<Nanos>, each: Nanos, unserved: u64, places: usize) -> Nanos {
    let rest = each.saturating_mul(unserved) / places.max(1) as u64;
    soonest.unwrap_or(each).saturating_add(rest)
}
