//! Answers for people: why a call waits, why a sandbox stops, and how a revision stands.

use std::time::Duration;

use corelane_model::Strategy;

use super::Scheduler;
use super::revisions::Image;
use crate::estimates::profile::Kind;
use crate::node::pool::State;
use crate::node::queue::Stage;
use crate::{CallId, Nanos, Request, RevisionId, SandboxId};

const WAITING: [Stage; 3] = [Stage::Ranked, Stage::Parked, Stage::Cold];

/// How things stand for a call that has just arrived.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Prospect {
    pub strategy: Strategy,
    /// Its running time. `None` until a call of its revision has finished.
    pub expected: Option<Duration>,
    /// The lowest goes first. Under `Adaptive` it is the expected time, or else the guess.
    pub priority: Duration,
    /// What keeps it from a core, from its image, and from a sandbox.
    pub obstacles: [Option<Obstacle>; 3],
    /// Whether other calls of its revision fill all the sandboxes that it has, or is starting.
    pub lacks_sandbox: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Cores,
    TenantCores,
    /// Another call waits for memory, and may not be passed.
    BehindMemory,
    Image,
    /// Its turn has come, and its sandbox is starting.
    Start,
    /// Its turn has come, and others must stop before its sandbox can start.
    Eviction,
    /// Starts are rationed, since one has failed or stalled.
    BackOff,
    MaxSandboxes,
    /// It would leave no room for the calls that it makes.
    Headroom,
    TenantMemory,
    Memory,
    /// Waiting for a sandbox that is busy or starting costs less than another start.
    BusySandboxes,
}

/// Why the scheduler gives up a sandbox that is fit for more calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopCause {
    /// It is evicted, as the node's pool has no room for another.
    PoolFull,
    /// The same within its tenant's limit.
    TenantFull,
    IdleTimeout,
}

/// One revision's calls and sandboxes, and what is known of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overview {
    pub waiting: usize,
    pub longest_wait: Duration,
    pub sandboxes: usize,
    /// The least and the most. They differ only under `Adaptive`, which tells calls apart.
    pub expected: Option<(Duration, Duration)>,
    pub cold_start: Option<Duration>,
}

impl Scheduler {
    /// Ask straight after the call's arrival, even if that refused it.
    pub fn prospect(&self, call: CallId, revision: RevisionId, request: &Request) -> Prospect {
        let mut prospect = Prospect {
            strategy: self.config.strategy,
            ..Prospect::default()
        };
        if !self.is_active(revision) {
            return prospect;
        }
        let call = self.queue.get(call);
        let (expected, priority) = if self.is_adaptive() {
            let profile = self.queue.backlog.known(revision);
            let time = profile.foresee(Kind::of(request)).time;
            (profile.is_learned().then_some(time), time)
        } else {
            let priority = call.map_or(0, |it| it.priority());
            (self.revisions[revision].history.expected(), priority)
        };
        prospect.expected = expected.map(Duration::from_nanos);
        prospect.priority = Duration::from_nanos(priority);
        prospect.obstacles = match call.map(|it| it.stage) {
            Some(Stage::Running(_)) => return prospect,
            Some(Stage::Cold) => [None, None, Some(self.start_obstacle(revision))],
            _ => self.obstacles(revision),
        };
        let own_pool = self.pool.of(revision);
        let others = self
            .waiting_calls(revision)
            .saturating_sub(call.is_some().into());
        prospect.lacks_sandbox =
            own_pool.idle() == 0 && (own_pool.busy() > 0 || others >= own_pool.spec.concurrency);
        prospect
    }

    /// `None` once the revision has been removed.
    pub fn overview(&self, now: Duration, revision: RevisionId) -> Option<Overview> {
        if !self.is_active(revision) {
            return None;
        }
        let heads = (WAITING.iter()).filter_map(|&stage| self.queue.first(revision, stage));
        let oldest = heads.map(|call| self.queue[call].arrival()).min();
        let own_pool = self.pool.of(revision);
        Some(Overview {
            waiting: self.waiting_calls(revision),
            longest_wait: now.saturating_sub(oldest.map_or(now, Duration::from_nanos)),
            sandboxes: own_pool.live,
            expected: (self.expected_range(revision))
                .map(|(least, most)| (Duration::from_nanos(least), Duration::from_nanos(most))),
            cold_start: own_pool.cold_start.map(Duration::from_nanos),
        })
    }

    /// Ask at the sandbox's `Stop`.
    pub fn stop_cause(&self, sandbox: SandboxId) -> Option<StopCause> {
        self.stop_causes.get(sandbox).copied()
    }

    pub(super) fn stop_for(&mut self, sandbox: SandboxId, cause: StopCause) {
        self.stop_causes.insert(sandbox, cause);
        self.stop(sandbox);
    }

    /// The memory limits of all sandboxes that exist, added up.
    pub fn memory_used(&self) -> u64 {
        self.pool.memory().used.try_into().unwrap_or(u64::MAX)
    }

    fn expected_range(&self, revision: RevisionId) -> Option<(Nanos, Nanos)> {
        if !self.is_adaptive() {
            return (self.revisions[revision].history.expected()).map(|mean| (mean, mean));
        }
        let classes = self.queue.backlog.known(revision).classes.iter();
        let means = classes.filter_map(|class| class.durations.mean());
        means.clone().min().zip(means.max())
    }

    fn waiting_calls(&self, revision: RevisionId) -> usize {
        WAITING
            .iter()
            .map(|&it| self.queue.count(revision, it))
            .sum()
    }

    fn start_obstacle(&self, revision: RevisionId) -> Obstacle {
        let newest = self.pool.of(revision).cold_starts.back();
        match newest.map(|it| self.pool[it].state) {
            Some(State::Planned) => Obstacle::Eviction,
            _ => Obstacle::Start,
        }
    }

    fn obstacles(&self, revision: RevisionId) -> [Option<Obstacle>; 3] {
        let found = [
            self.core_obstacle(revision),
            (self.revisions[revision].image == Image::Preparing).then_some(Obstacle::Image),
            self.sandbox_obstacle(revision),
        ];
        let is_behind_memory = match self.is_adaptive() {
            true => self.adaptive.hungry.is_some(),
            false => self.queue.queued_calls() > 1,
        };
        match found {
            [None, None, None] if is_behind_memory => [Some(Obstacle::BehindMemory), None, None],
            found => found,
        }
    }

    fn core_obstacle(&self, revision: RevisionId) -> Option<Obstacle> {
        let (has_room, may_take) = match self.is_adaptive() {
            true => (
                self.adaptive.has_spare_seat(),
                !self.reach(revision, None).is_confined(),
            ),
            false => (self.cores.has_room(), self.may_take_lane(revision)),
        };
        let own_limit = (!may_take).then_some(Obstacle::TenantCores);
        own_limit.or((!has_room).then_some(Obstacle::Cores))
    }

    fn sandbox_obstacle(&self, revision: RevisionId) -> Option<Obstacle> {
        let own_pool = self.pool.of(revision);
        let lacks_headroom = || !self.has_headroom_for(revision);
        let prefers_waiting = self.is_adaptive() && own_pool.live > 0;
        let is_hungry = self.adaptive.hungry.is_some_and(|(_, it)| it == revision);
        Some(match own_pool.idle() {
            _ if self.exceeds_share(revision) => Obstacle::Memory,
            1.. => return lacks_headroom().then_some(Obstacle::Headroom),
            _ if self.may_not_start(revision) => Obstacle::BackOff,
            _ if self.pool.is_at_max(revision) => Obstacle::MaxSandboxes,
            _ if !self.can_fit_tenant(revision) => Obstacle::TenantMemory,
            _ if is_hungry || !self.fits(revision, self.pool.memory().idle) => Obstacle::Memory,
            _ if lacks_headroom() => Obstacle::Headroom,
            _ if prefers_waiting || self.starts_suffice(revision) => Obstacle::BusySandboxes,
            _ => return None,
        })
    }
}
