//! The part of a core that a call uses, and what a CPU reading says about it.

use crate::{MILLISECOND, Nanos};

/// From 0 to 1.
pub(crate) type Share = f32;

/// Calls below this share finish sooner on average side by side than one after another.
pub(crate) const LIGHT: Share = 0.5;

/// Reaching a sandbox takes time that its cgroup does not see. No other call could use it.
const DELIVERY: Nanos = 2 * MILLISECOND;

pub(crate) fn part(time: Nanos, share: Share) -> Nanos {
    (time as f64 * f64::from(share)) as Nanos
}

/// CPU time used within some time on a core.
///
/// A call looks lighter than it is while others compete with it. If that were believed, more
/// would be let onto its core, and it would look lighter still. So its delay is left out of the
/// time. As not all delay is measured, a reading gives only bounds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading {
    pub(crate) cpu: Nanos,
    /// The part of `time` in which it is known to have waited for the core.
    pub(crate) delay: Nanos,
    pub(crate) time: Nanos,
    /// The most other calls that it may have had to compete with.
    pub(crate) contenders: f32,
}

impl Reading {
    pub(crate) fn least(self) -> Share {
        self.within(self.undelayed())
    }

    pub(crate) fn most(self) -> Share {
        // What contenders took is part of the delay, so the two must not be added.
        self.within(self.shortest().min(self.undelayed()))
    }

    /// The time that the call would have taken alone, if its share is as near `share` as may be.
    /// What other processes took stays in, as they will slow the next call too.
    pub(crate) fn alone(self, share: Share) -> Nanos {
        if self.cpu == 0 {
            return self.time;
        }
        let believed = (self.cpu as f64 / f64::from(share)) as Nanos;
        believed.clamp(self.shortest(), self.time)
    }

    fn undelayed(self) -> Nanos {
        self.time.saturating_sub(self.delay)
    }

    fn shortest(self) -> Nanos {
        let lost = part(self.cpu, self.contenders);
        self.time.saturating_sub(lost).max(self.cpu).min(self.time)
    }

    fn within(self, time: Nanos) -> Share {
        match time.saturating_sub(DELIVERY) {
            time if time <= self.cpu => 1.0,
            time => self.cpu as Share / time as Share,
        }
    }
}
