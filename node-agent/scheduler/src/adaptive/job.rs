//! A call that has begun, all the calls in a shared sandbox, or a sandbox that is starting for one.

use super::turns::{Account, Claim};
use crate::estimates::profile::{Estimate, Kind};
use crate::estimates::share::{Reading, Share};
use crate::{CallId, MILLISECOND, Nanos, RevisionId, SECOND};

/// A call that is unfrozen for less than this may not have had the CPU at all.
pub(crate) const SHORTEST_MOMENT: Nanos = 5 * MILLISECOND;

/// A start that takes longer is slow. A quick one on a crowded core stays below this.
const QUICK_START: Nanos = 3 * SECOND;

/// A call that nobody will wait for is ranked as if it took this much longer.
pub(crate) const UNWANTED: Nanos = 10 * SECOND;
/// So it must not wait as long to be overdue: its pauses count this many times.
const ABANDONED_PAUSE_WEIGHT: Nanos = 15;

/// Trends are in fixed point, as every decision asks each core what is left.
const TREND_BITS: u32 = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Role {
    /// It has its core's seat.
    Owner,
    /// It mostly waits, and has borrowed its share of the core.
    Guest,
    /// It wants a seat, and runs beside one meanwhile: for a moment, or because it may not pause.
    Standing,
    #[default]
    Paused,
}

#[derive(Debug, Default)]
pub(crate) struct Job {
    pub(crate) revision: RevisionId,
    pub(crate) account: Account,
    /// A start has none.
    pub(crate) kind: Option<Kind>,
    /// The call that it began with.
    pub(crate) call: Option<CallId>,
    pub(crate) serial: u64,
    pub(crate) role: Role,
    pub(crate) core: usize,
    /// What it counts for on that core, unless it is the owner or paused.
    pub(crate) borrowed: Option<Share>,
    /// Whether it counts there as a guest that could not be paused.
    pub(crate) is_lodger: bool,
    /// Whether it counts there as a slow start, which keeps no call off the core.
    pub(crate) is_backdrop: bool,
    /// Its own share, while it is a guest only because it has lent its seat to a child.
    pub(crate) loan: Option<Share>,
    /// Whether all its callers have left.
    pub(crate) is_abandoned: bool,
    pub(crate) claim: Option<Claim>,
    /// When to look at it again.
    pub(crate) due: Nanos,

    /// When the times below were last brought up to date.
    pub(crate) since: Nanos,
    /// Queued or paused.
    pub(crate) waited: Nanos,
    /// How much of that does not make it overdue.
    pub(crate) waived: Nanos,
    pub(crate) paused: Nanos,
    /// Paused, since it last ran for long enough to be heard from.
    pub(crate) silent: Nanos,
    /// Unfrozen, since it was last paused.
    pub(crate) awake: Nanos,
    /// Unfrozen.
    pub(crate) ran: Nanos,
    /// How far it would have got with a core to itself.
    pub(crate) age: Nanos,

    /// What it was expected to take when it began.
    pub(crate) expected: Nanos,
    /// What it has added to its class's overrun.
    pub(crate) overrun: Nanos,
    /// What is left of it at `since`, and how fast that changes until `due`.
    pub(crate) left: Nanos,
    pub(crate) trend: i64,
    pub(crate) share: Share,
    /// The CPU time within which a guest is not suspected of having changed.
    pub(crate) allowance: Nanos,
    pub(crate) meter: Meter,
    pub(crate) followers: Option<Followers>,
}

/// The queued calls that wait for a job's sandbox.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Followers {
    pub(crate) count: Nanos,
    /// What each is expected to take.
    pub(crate) time: Nanos,
}

/// Turns a call's running totals into readings.
#[derive(Debug, Default)]
pub(crate) struct Meter {
    cpu: Nanos,
    delay: Nanos,
    ran: Nanos,
    contenders: f32,
    pub(crate) most_contenders: f32,
}

impl Job {
    pub(crate) fn is_slow_start(&self, now: Nanos) -> bool {
        self.kind.is_none() && self.expected.max(self.ran + (now - self.since)) > QUICK_START
    }

    pub(crate) fn left_at(&self, now: Nanos) -> Nanos {
        let elapsed = now.min(self.due).saturating_sub(self.since);
        let change = (i128::from(elapsed as i64) * i128::from(self.trend)) >> TREND_BITS;
        self.left.saturating_add_signed(change as i64)
    }

    /// With nothing to go by, a call is likely to last as long again.
    pub(crate) fn guess_left(&self, age: Nanos) -> Nanos {
        self.expected.saturating_sub(age).max(age)
    }

    /// Notes what is left of it now, and what will be if it still runs after `wait`.
    pub(crate) fn foresee(&mut self, left: Nanos, wait: Nanos, left_then: Nanos) {
        let trend = left_then.wrapping_sub(left) as i64 as f32 / wait.max(1) as f32;
        (self.left, self.trend) = (left, (trend * (1 << TREND_BITS) as f32) as i64);
        self.due = self.since.saturating_add(wait);
    }

    /// A job that holds up shorter calls counts as the mean of itself and them.
    pub(crate) fn rank(&self, left: Nanos) -> Nanos {
        match self.followers {
            Some(Followers { count, time }) if time < left => time + (left - time) / (count + 1),
            _ if self.is_abandoned => left.saturating_add(UNWANTED),
            _ => left,
        }
    }

    /// The wait that makes it overdue.
    pub(crate) fn counted_wait(&self) -> Nanos {
        let weight = Nanos::from(self.is_abandoned) * ABANDONED_PAUSE_WEIGHT;
        (self.waited.saturating_sub(self.waived)).max(self.paused.saturating_mul(weight))
    }

    pub(crate) fn rest(&self) -> Estimate {
        Estimate {
            time: self.rank(self.left),
            share: self.share,
        }
    }

    /// Accounts for the time up to `now`, and says how much that was.
    pub(crate) fn advance(&mut self, now: Nanos) -> Nanos {
        self.left = self.left_at(now);
        let elapsed = now - std::mem::replace(&mut self.since, now);
        let (waited, ran, aged) = match self.role {
            Role::Owner | Role::Guest => (0, elapsed, elapsed),
            Role::Standing => (0, elapsed, elapsed / 2),
            Role::Paused => (elapsed, 0, 0),
        };
        self.awake = if waited > 0 { 0 } else { self.awake + ran };
        self.silent = if self.awake >= SHORTEST_MOMENT {
            0
        } else {
            self.silent + waited
        };
        self.waited += waited;
        self.paused += waited;
        self.ran += ran;
        self.age += aged;
        elapsed
    }

    pub(crate) fn unmeasured(&self) -> Nanos {
        self.ran - self.meter.ran
    }

    /// Covers the time since the last one.
    pub(crate) fn next_reading(&mut self, cpu: Nanos, delay: Nanos) -> Reading {
        Reading {
            cpu: cpu.saturating_sub(std::mem::replace(&mut self.meter.cpu, cpu)),
            delay: delay.saturating_sub(std::mem::replace(&mut self.meter.delay, delay)),
            time: self.ran - std::mem::replace(&mut self.meter.ran, self.ran),
            contenders: std::mem::take(&mut self.meter.contenders),
        }
    }

    pub(crate) fn whole_reading(&self, cpu: Nanos, delay: Nanos) -> Reading {
        Reading {
            cpu,
            delay,
            time: self.ran,
            contenders: self.meter.most_contenders,
        }
    }
}

impl Meter {
    pub(crate) fn note_contenders(&mut self, contenders: f32) {
        self.contenders = self.contenders.max(contenders);
        self.most_contenders = self.most_contenders.max(contenders);
    }
}
