//! Which call is refused when the queue is full: the costliest of the tenant that holds the most.

use super::Scheduler;
use crate::adaptive::turns::TenantId;
use crate::estimates::profile::{FIRST_GUESS, LATER_GUESS};
use crate::node::queue::{Candidate, Resource, Stage};
use crate::{CallId, Nanos, Refusal, RevisionId};

/// One bound on the queue.
#[derive(Clone, Copy)]
struct Limit {
    /// `None` if it is on the whole queue.
    tenant: Option<TenantId>,
    room: Resource,
}

impl Limit {
    /// The tenant's, if given, and then those on the whole queue.
    fn all(tenant: Option<TenantId>) -> impl Iterator<Item = Self> + Clone {
        let scopes = tenant.map(Some).into_iter().chain([None]);
        scopes.flat_map(|tenant| Resource::ALL.map(|room| Self { tenant, room }))
    }
}

impl Scheduler {
    /// Makes room for a call that has just arrived, if it has to wait, or else refuses it.
    pub(super) fn shed_for(&mut self, id: CallId) {
        let Some(call) = self.queue.get(id).filter(|it| it.stage.is_queued()) else {
            return;
        };
        // Nearly every call fits, which this shows at less cost than going through the limits.
        let fits = |room| {
            let limit = Limit { tenant: None, room };
            self.held(limit) <= self.allowed(limit)
        };
        let has_shares = self.config.tenant_queue_percent < 100;
        if (!has_shares && Resource::ALL.into_iter().all(fits)) || self.is_vital(id) {
            return;
        }
        let tenant = self.revisions[call.revision].tenant;
        let taken = Resource::ALL.map(|room| room.taken_by(call));
        let limits = Limit::all(has_shares.then_some(tenant));
        // No other call is shed for one that could never fit.
        let is_too_large = |it: &Limit| taken[it.room as usize] > self.allowed(*it);
        if let Some(limit) = limits.clone().find(is_too_large) {
            return self.shed(id, limit);
        }
        for limit in limits {
            // What was queued before a limit was lowered may stay.
            let before = self.held(limit).saturating_sub(taken[limit.room as usize]);
            while self.held(limit) > self.allowed(limit).max(before)
                && self.queue.get(id).is_some_and(|it| it.stage.is_queued())
            {
                let victim = self.costliest(limit).unwrap_or(id);
                self.shed(victim, limit);
            }
        }
    }

    /// Whether so many more calls and bytes of the revision could be queued with none refused.
    pub(super) fn has_queue_room(&self, revision: RevisionId, calls: usize, bytes: u64) -> bool {
        let mut limits = Limit::all(Some(self.revisions[revision].tenant));
        let more = [calls as u128, bytes.into()];
        limits.all(|it| self.held(it) + more[it.room as usize] <= self.allowed(it))
    }

    fn shed(&mut self, call: CallId, limit: Limit) {
        let refusal = match (limit.tenant, limit.room) {
            (Some(_), _) => Refusal::QueueShare,
            (None, Resource::Calls) => Refusal::QueueFull,
            (None, Resource::Bytes) => Refusal::QueueBytes,
        };
        self.refuse(call, refusal);
        self.settle();
    }

    fn held(&self, limit: Limit) -> u128 {
        match (limit.tenant, limit.room) {
            (Some(tenant), room) => self.queue.occupancy.size(tenant, room),
            (None, Resource::Calls) => self.queue.queued_calls() as u128,
            (None, Resource::Bytes) => self.queue.queued_bytes(),
        }
    }

    fn allowed(&self, limit: Limit) -> u128 {
        let whole = match limit.room {
            Resource::Calls => self.config.max_calls as u128,
            Resource::Bytes => self.config.max_bytes.into(),
        };
        match limit.tenant {
            Some(_) => (whole * u128::from(self.config.tenant_queue_percent)).div_ceil(100),
            None => whole,
        }
    }

    fn costliest(&mut self, limit: Limit) -> Option<CallId> {
        loop {
            while let Some(revision) = self.queue.occupancy.pop_changed() {
                let candidates = self.candidates(revision);
                self.queue.occupancy.offer(revision, candidates);
            }
            let call = self.queue.occupancy.costliest(limit.tenant, limit.room)?;
            if !self.is_vital(call) {
                return Some(call);
            }
            // It has become so since it was offered.
            self.queue.occupancy.touch(self.queue[call].revision);
        }
    }

    /// A call costs the room that it takes, times how long it would run. Of like calls the newest
    /// goes, as it has waited least.
    fn candidates(&mut self, revision: RevisionId) -> [Option<Candidate>; 2] {
        let stages = [Stage::Ranked, Stage::Parked];
        let queued_calls = stages.map(|it| self.queue.count(revision, it)).iter().sum();
        let newest = self.newest_calls(revision);
        let guess = self.guess(revision, queued_calls);
        Resource::ALL.map(|room| {
            let candidate = |&(call, time): &(CallId, Nanos)| Candidate {
                cost: room.taken_by(&self.queue[call]) * u128::from(time.max(guess)),
                queued_calls,
                serial: self.queue[call].serial(),
                call,
                revision,
            };
            newest.iter().map(candidate).max()
        })
    }

    /// The last that may be shed in each of the revision's lines, and what it is expected to take.
    fn newest_calls(&mut self, revision: RevisionId) -> Vec<(CallId, Nanos)> {
        let last =
            |stage| (self.queue.newest_first(revision, stage)).find(|&it| !self.is_vital(it));
        let parked = last(Stage::Parked);
        if !self.is_adaptive() {
            let time = self.revisions[revision].history.expected().unwrap_or(0);
            let calls = parked.into_iter().chain(last(Stage::Ranked));
            return calls.map(|call| (call, time)).collect();
        }
        let parked = parked.map(|call| (call, self.estimate(call).time));
        let profile = self.queue.backlog.known(revision);
        let ranked = profile.classes.iter().filter_map(|class| {
            let call = (self.queue.backlog.newest_first(class)).find(|&it| !self.is_vital(it))?;
            Some((call, profile.estimate(class).time))
        });
        ranked.chain(parked).collect()
    }

    /// The least that a call is taken to take. An unseen revision gets one call in, so that it is
    /// learned, but a burst to it displaces no call that is known to be short.
    fn guess(&self, revision: RevisionId, queued: usize) -> Nanos {
        let is_learned = if self.is_adaptive() {
            self.queue.backlog.known(revision).is_learned()
        } else {
            self.revisions[revision].history.expected().is_some()
        };
        let begun = self.pool.of(revision).busy() + self.queue.count(revision, Stage::Cold);
        match queued + begun {
            _ if is_learned => 1,
            1 => FIRST_GUESS,
            _ => LATER_GUESS,
        }
    }
}
