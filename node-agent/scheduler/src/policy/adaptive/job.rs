//! A call that has begun, all the calls in a concurrent sandbox, or a sandbox that is starting for one.

use crate::estimates::profile::{Estimate, Kind};
use crate::estimates::share::{Reading, Share};
use crate::node::Node;
use crate::node::cores::Booking;
use crate::node::tenants::Account;
use crate::{CallKey, MILLISECOND, Nanos, RevisionId, SECOND, nanos};

/// A call that is unfrozen for less than this may not have had the CPU at all.
pub(super) const SHORTEST_SLICE: Nanos = 5 * MILLISECOND;

/// A start that takes longer is slow. A quick one on a crowded core stays below this.
const QUICK_START: Nanos = 3 * SECOND;

/// A call that nobody will wait for is ranked as if it took this much longer.
pub(super) const UNWANTED: Nanos = 10 * SECOND;
/// So it must not wait as long to be overdue: its pauses count this many times.
const ABANDONED_PAUSE_WEIGHT: Nanos = 15;

/// Trends are in fixed point, as every decision asks each core what is left.
const TREND_BITS: u32 = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Role {
    /// It owns its core.
    Owner,
    /// It mostly waits, and uses its share of the core beside the owner.
    CoScheduled,
    /// It wants a core, and runs beside an owner meanwhile: for a time slice, or because it may not
    /// be paused.
    Contending,
    #[default]
    Paused,
}

/// A role on a core.
pub(super) type Position = (Role, usize);

#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Work {
    #[default]
    Start,
    /// The call that it began with, and the kind of its newest.
    Calls { first: CallKey, kind: Kind },
}

#[derive(Debug, Default)]
pub(super) struct Job {
    pub(super) revision: RevisionId,
    pub(super) account: Account,
    pub(super) work: Work,
    pub(super) serial: u64,
    pub(super) role: Role,
    pub(super) core: usize,
    /// What it counts for on that core, unless it is paused.
    pub(super) booking: Option<Booking>,
    /// Its own share, while it is co-scheduled only because it has lent its core to a child.
    pub(super) loan: Option<Share>,
    /// Whether all its callers have left.
    pub(super) is_abandoned: bool,
    /// When to look at it again.
    pub(super) due: Nanos,

    /// When the times below were last brought up to date.
    pub(super) since: Nanos,
    /// Queued or paused.
    pub(super) waited: Nanos,
    /// How much of that does not make it overdue.
    pub(super) waived: Nanos,
    pub(super) paused: Nanos,
    /// Paused, since it last ran for long enough to be heard from.
    pub(super) silent: Nanos,
    /// Unfrozen, since it was last paused.
    pub(super) awake: Nanos,
    /// Unfrozen.
    pub(super) ran: Nanos,
    /// How far it would have got with a core to itself.
    pub(super) age: Nanos,

    /// What it was expected to take when it began.
    pub(super) expected: Nanos,
    /// What it has added to its class's overrun.
    pub(super) overrun: Nanos,
    /// What is left of it at `since`, and how fast that changes until `due`.
    pub(super) left: Nanos,
    pub(super) trend: i64,
    pub(super) share: Share,
    /// The CPU time within which a co-scheduled job is not suspected of having changed.
    pub(super) allowance: Nanos,
    pub(super) meter: Meter,
    pub(super) dependents: Option<Dependents>,
}

/// The queued calls that wait for a job's sandbox.
#[derive(Clone, Copy, Debug)]
pub(super) struct Dependents {
    pub(super) count: Nanos,
    /// What each is expected to take.
    pub(super) time: Nanos,
}

/// Turns a call's running totals into readings.
#[derive(Debug, Default)]
pub(super) struct Meter {
    cpu: Nanos,
    delay: Nanos,
    ran: Nanos,
    contenders: f32,
    pub(super) most_contenders: f32,
}

impl Job {
    /// A start has none.
    pub(super) fn kind(&self) -> Option<Kind> {
        match self.work {
            Work::Start => None,
            Work::Calls { kind, .. } => Some(kind),
        }
    }

    pub(super) fn is_start(&self) -> bool {
        matches!(self.work, Work::Start)
    }

    /// What it has booked beside the owner, if it runs there.
    pub(super) fn booked_share(&self) -> Option<Share> {
        self.booking?.share()
    }

    pub(super) fn may_pause(&self, node: &Node) -> bool {
        !self.is_start()
            && self.waited < nanos(node.config.max_wait)
            && node.revisions[self.revision].pausable
    }

    pub(super) fn is_slow_start(&self, now: Nanos) -> bool {
        self.is_start() && self.expected.max(self.ran + (now - self.since)) > QUICK_START
    }

    pub(super) fn left_at(&self, now: Nanos) -> Nanos {
        let elapsed = now.min(self.due).saturating_sub(self.since);
        let change = (i128::from(elapsed as i64) * i128::from(self.trend)) >> TREND_BITS;
        self.left.saturating_add_signed(change as i64)
    }

    /// With nothing to go by, a call is likely to last as long again.
    pub(super) fn guess_left(&self, age: Nanos) -> Nanos {
        self.expected.saturating_sub(age).max(age)
    }

    /// Notes what is left of it now, and what will be if it still runs after `wait`.
    pub(super) fn foresee(&mut self, left: Nanos, wait: Nanos, left_then: Nanos) {
        let trend = left_then.wrapping_sub(left) as i64 as f32 / wait.max(1) as f32;
        (self.left, self.trend) = (left, (trend * (1 << TREND_BITS) as f32) as i64);
        self.due = self.since.saturating_add(wait);
    }

    /// A job that holds up shorter calls counts as the mean of itself and them.
    pub(super) fn rank(&self, left: Nanos) -> Nanos {
        match self.dependents {
            Some(Dependents { count, time }) if time < left => time + (left - time) / (count + 1),
            _ if self.is_abandoned => left.saturating_add(UNWANTED),
            _ => left,
        }
    }

    /// The wait that makes it overdue.
    pub(super) fn counted_wait(&self) -> Nanos {
        let weight = Nanos::from(self.is_abandoned) * ABANDONED_PAUSE_WEIGHT;
        (self.waited.saturating_sub(self.waived)).max(self.paused.saturating_mul(weight))
    }

    pub(super) fn remainder(&self) -> Estimate {
        Estimate {
            time: self.rank(self.left),
            share: self.share,
        }
    }

    /// Accounts for the time up to `now`, and says how much that was.
    pub(super) fn advance(&mut self, now: Nanos) -> Nanos {
        self.left = self.left_at(now);
        let elapsed = now - std::mem::replace(&mut self.since, now);
        let (waited, ran, aged) = match self.role {
            Role::Owner | Role::CoScheduled => (0, elapsed, elapsed),
            Role::Contending => (0, elapsed, elapsed / 2),
            Role::Paused => (elapsed, 0, 0),
        };
        self.awake = if waited > 0 { 0 } else { self.awake + ran };
        self.silent = if self.awake >= SHORTEST_SLICE {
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

    pub(super) fn unmeasured(&self) -> Nanos {
        self.ran - self.meter.ran
    }

    /// Covers the time since the last one.
    pub(super) fn next_reading(&mut self, cpu: Nanos, delay: Nanos) -> Reading {
        Reading {
            cpu: cpu.saturating_sub(std::mem::replace(&mut self.meter.cpu, cpu)),
            delay: delay.saturating_sub(std::mem::replace(&mut self.meter.delay, delay)),
            time: self.ran - std::mem::replace(&mut self.meter.ran, self.ran),
            contenders: std::mem::take(&mut self.meter.contenders),
        }
    }

    pub(super) fn whole_reading(&self, cpu: Nanos, delay: Nanos) -> Reading {
        Reading {
            cpu,
            delay,
            time: self.ran,
            contenders: self.meter.most_contenders,
        }
    }
}

impl Meter {
    pub(super) fn note_contenders(&mut self, contenders: f32) {
        self.contenders = self.contenders.max(contenders);
        self.most_contenders = self.most_contenders.max(contenders);
    }
}
