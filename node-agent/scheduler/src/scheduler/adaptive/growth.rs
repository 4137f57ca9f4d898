//! Whether calls that find no idle sandbox should start one, or wait for one.

use super::admission::MANY_PAUSED;
use super::places::Place;
use crate::adaptive::job::{Followers, Role};
use crate::estimates::profile::Estimate;
use crate::estimates::share::LIGHT;
use crate::node::queue::Stage;
use crate::scheduler::Scheduler;
use crate::{CallId, MILLISECOND, Nanos, RevisionId, SECOND, SandboxId};

/// Stands in until the node has seen a start.
const USUAL_COLD_START: Nanos = 500 * MILLISECOND;
/// One slow revision says little about the next, so no more than this stands in.
const LONGEST_STAND_IN: Nanos = SECOND;
/// A start on a core that would be idle costs only memory, so it takes this much less to justify.
const IDLE_CORE_DISCOUNT: Nanos = 4;

/// How much a revision's calls have waited for its sandboxes since it last got one more.
#[derive(Debug, Default)]
pub(in crate::scheduler) struct Demand {
    waited: Nanos,
    /// Since when how many calls have been left to wait.
    stall: Option<(Nanos, Nanos)>,
}

impl Scheduler {
    pub(in crate::scheduler) fn cold_start(&self, revision: RevisionId) -> Nanos {
        let own = self.pool.of(revision).cold_start;
        own.or(self.adaptive.cold_start).unwrap_or(USUAL_COLD_START)
    }

    pub(in crate::scheduler) fn learn_cold_start(&mut self, sandbox: SandboxId) {
        let time = self.now - self.pool[sandbox].started;
        self.pool
            .record_cold_start(self.pool[sandbox].revision, time);
        self.adaptive.cold_start = Some(time.min(LONGEST_STAND_IN));
    }

    pub(super) fn count_stall(&mut self, revision: RevisionId) {
        let demand = &mut self.revisions[revision].demand;
        if let Some((since, calls)) = demand.stall.take() {
            let more = (self.now - since).saturating_mul(calls);
            demand.waited = demand.waited.saturating_add(more);
        }
    }

    /// It should once waiting, past and foreseen, costs as much as a start. So one call waits for a
    /// sandbox that is about to free up, but calls do not go on doing so for ever.
    pub(super) fn should_grow(&mut self, call: CallId, estimate: Estimate) -> bool {
        let revision = self.queue[call].revision;
        let own_pool = self.pool.of(revision);
        let is_hungry = |(_, it)| it == revision;
        if own_pool.cold_starts.len() >= self.usable_cores()
            || self.adaptive.hungry.is_some_and(is_hungry)
        {
            return false;
        }
        if own_pool.live == 0 || own_pool.warm_ups.len() > 0 {
            return true;
        }
        let (live, cores) = (own_pool.live as Nanos, self.usable_cores() as Nanos);
        let line = self.line_length(call);
        let waiting = (self.queue.queued_calls() + self.adaptive.unseated.len()) as Nanos;
        let obstacle = (estimate.share >= LIGHT)
            .then(|| self.obstacle(revision))
            .flatten();
        // What a start would spare the line, how many of it gain as time passes, and who loses.
        let (foreseen, gainers, losers) = if let Some(left) = obstacle {
            if left <= estimate.time {
                return false;
            }
            // Half counts, as a call in a long tail often ends far sooner than the mean says.
            let gain = (left / 2).saturating_sub(estimate.time);
            (gain.saturating_mul(line.div_ceil(cores)), 1, waiting - 1)
        } else {
            let behind = estimate.time.saturating_mul(line - 1) / live;
            let foreseen = behind.saturating_add(self.next_free(revision));
            (foreseen, line, waiting - line)
        };
        let is_spare = obstacle.is_none() && self.adaptive.seats.has_free();
        let price = if is_spare && self.fits_freely(revision) {
            self.cold_start(revision) / IDLE_CORE_DISCOUNT
        } else {
            self.cold_start(revision).saturating_mul(1 + losers / cores)
        };
        let waited = self.revisions[revision].demand.waited;
        let grows = waited.saturating_add(foreseen) >= price && self.has_memory_to_grow(revision);
        if !grows {
            self.revisions[revision]
                .demand
                .stall
                .get_or_insert((self.now, gainers));
        }
        grows
    }

    fn usable_cores(&self) -> usize {
        self.config.tenant_cores().unwrap_or(self.config.cores)
    }

    /// With a sandbox for each core, one more adds no throughput, and only lets calls pass one that
    /// has begun. This is what is left of that one: the next to resume, or else the next to pause.
    fn obstacle(&self, revision: RevisionId) -> Option<Nanos> {
        if self.pool.of(revision).ready() < self.usable_cores() {
            return None;
        }
        let left = |sandbox| {
            let job = &self.adaptive.jobs[sandbox];
            (job.revision == revision).then(|| job.left_at(self.now))
        };
        let unseated = self
            .adaptive
            .unseated
            .iter()
            .take(MANY_PAUSED * self.config.cores);
        let owners = self
            .adaptive
            .seats
            .cores
            .iter()
            .filter_map(|core| core.owner);
        let paused = unseated.filter_map(|&(_, sandbox)| left(sandbox)).min();
        paused.or_else(|| owners.filter_map(left).max())
    }

    /// The revision's shortest queued calls, if only the end of a call can give them a sandbox.
    pub(super) fn followers(&mut self, revision: RevisionId) -> Option<Followers> {
        let own_pool = self.pool.of(revision);
        if own_pool.warmest().is_some() || own_pool.starting() > 0 {
            return None;
        }
        let (call, Estimate { time, .. }) = self.queue.backlog.best(revision, || -1.0)?;
        let count = self.line_length(call);
        Some(Followers { count, time })
    }

    /// How many queued calls are in this one's class.
    pub(super) fn line_length(&mut self, call: CallId) -> Nanos {
        let (revision, class) = (self.queue[call].revision, self.queue[call].class);
        self.queue.backlog.profile(revision).classes[class]
            .line
            .len() as Nanos
    }

    /// Starts a sandbox for the call, or leaves it hungry.
    pub(super) fn grow(&mut self, call: CallId, place: Place) {
        let revision = self.queue[call].revision;
        let warm_up = self.pool.of(revision).warm_ups.front();
        if warm_up.is_none() && !self.make_room(revision) {
            let passed = self.adaptive.hungry.replace((call, revision));
            self.adaptive.held_back.extend(passed.map(|(_, it)| it));
            return self.queue.backlog.touch(revision);
        }
        let sandbox = warm_up.unwrap_or_else(|| self.plan(revision));
        self.revisions[revision].demand = Demand::default();
        if self.is_in_doubt(revision) {
            return self.queue.backlog.touch(revision);
        }
        let waited = self.now - self.queue[call].arrival();
        let account = self.account_for(revision, waited - self.queue[call].waived);
        self.begin_start(sandbox, account, place);
        self.queue.shift(self.now, call, revision, Stage::Cold);
    }

    /// Of like calls the oldest ends first, and of others the newest, as it went ahead of the rest.
    fn next_free(&self, revision: RevisionId) -> Nanos {
        let ends = self.pool.of(revision).oldest_and_newest_busy();
        let jobs = ends.filter_map(|sandbox| self.adaptive.jobs.get(sandbox));
        let running = jobs.filter(|job| matches!(job.role, Role::Owner | Role::Guest));
        let soonest = running.map(|job| job.left_at(self.now)).min();
        soonest.unwrap_or(Nanos::MAX)
    }
}
