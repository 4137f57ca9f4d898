//! One sandbox, from a reply until its time is over.

use super::pace::{Pace, QUICK_REVIEW, REVIEW};
use crate::{MILLISECOND, Nanos, Placement, SECOND};

/// A sandbox that uses less of a core than this is well served by the throttle's 1%.
const QUIET: f64 = 0.005;
/// What it must have used beyond that to want a core.
const NOTABLE_EXCESS: Nanos = 2 * MILLISECOND / 5;
/// The kernel may let a throttled one run for a whole tick, and then not at all for long. This
/// much is remembered, so that the silence is not taken for quiet.
const MOST_EXCESS: Nanos = 10 * MILLISECOND;
/// One that is called too often to be idle for a whole review is still looked at this often.
const LONGEST_UNREAD: Nanos = SECOND;

#[derive(Debug)]
pub(super) struct Work {
    tenant: u64,
    placement: Placement,
    /// How much of a lent core it uses.
    share: f64,
    /// CPU time that it has used throttled since the last review.
    throttled_use: Nanos,
    /// What is left of its window.
    left: Nanos,
    /// When that would end if it were never held back.
    due_end: Nanos,
    excess: Nanos,
    last_read: Nanos,
    last_loan: Nanos,
    /// How many had the lent core, itself included.
    co_scheduled: usize,
    state: State,
}

#[derive(Debug)]
enum State {
    /// The scheduler has it, for a call or until it freezes it.
    Scheduled,
    Idle(Idle),
}

#[derive(Debug, Default)]
struct Idle {
    began: Nanos,
    pace: Pace,
    counter: Counter,
    /// How long it has been at each pace since that reading, up to `since`.
    throttled: Nanos,
    running: Nanos,
    since: Nanos,
}

/// An idle sandbox's latest CPU counter.
#[derive(Clone, Copy, Debug, Default)]
enum Counter {
    #[default]
    Unread,
    /// With nothing to compare it to.
    First(Nanos),
    Later(Nanos),
}

impl Work {
    pub(super) fn new(tenant: u64, now: Nanos) -> Self {
        Self {
            tenant,
            placement: Placement::Shared,
            share: 1.0,
            throttled_use: 0,
            left: 0,
            due_end: 0,
            excess: 0,
            last_read: now,
            last_loan: now,
            co_scheduled: 1,
            state: State::Scheduled,
        }
    }

    pub(super) fn tenant(&self) -> u64 {
        self.tenant
    }

    pub(super) fn placement(&self) -> Placement {
        self.placement
    }

    pub(super) fn share(&self) -> f64 {
        self.share
    }

    pub(super) fn take_throttled_use(&mut self) -> Nanos {
        std::mem::take(&mut self.throttled_use)
    }

    pub(super) fn renew(&mut self, now: Nanos, window: Nanos) {
        (self.left, self.due_end) = (window, now.saturating_add(window));
    }

    pub(super) fn begin_idle(&mut self, now: Nanos, placement: Placement) {
        self.placement = placement;
        self.state = State::Idle(Idle {
            began: now,
            since: now,
            ..Idle::default()
        });
    }

    pub(super) fn end_idle(&mut self) {
        self.state = State::Scheduled;
    }

    pub(super) fn is_idle(&self) -> bool {
        matches!(self.state, State::Idle(_))
    }

    pub(super) fn wants_core(&self) -> bool {
        self.excess > NOTABLE_EXCESS
    }

    pub(super) fn is_over(&self, now: Nanos, most_delay: Nanos) -> bool {
        self.left == 0 || now > self.due_end.saturating_add(most_delay)
    }

    pub(super) fn has_had_no_core(&self, now: Nanos) -> bool {
        now - self.last_loan >= REVIEW
    }

    /// Whether it has been thawed, and not yet measured.
    pub(super) fn is_unmeasured(&self) -> bool {
        let State::Idle(it) = &self.state else {
            return false;
        };
        matches!(it.counter, Counter::First(_)) && it.pace != Pace::Frozen
    }

    /// Whether its pace may be set, which needs a counter to measure it from.
    pub(super) fn has_reading(&self) -> bool {
        matches!(&self.state, State::Idle(it) if !matches!(it.counter, Counter::Unread))
    }

    /// One that is soon called again is left frozen, so that its calls meet no other cgroup write.
    pub(super) fn needs_reading(&self, now: Nanos) -> bool {
        let State::Idle(idle) = &self.state else {
            return false;
        };
        let is_urgent = self.wants_core() || self.is_unmeasured();
        let (waited, is_urgent) = match idle.counter {
            Counter::Unread => (
                idle.began,
                is_urgent || now - self.last_read >= LONGEST_UNREAD,
            ),
            Counter::First(_) | Counter::Later(_) => (self.last_read, is_urgent),
        };
        now - waited >= if is_urgent { QUICK_REVIEW } else { REVIEW }
    }

    /// Gives the CPU time since the last reading, if it is idle.
    pub(super) fn read(&mut self, now: Nanos, cpu: Nanos) -> Option<Nanos> {
        let State::Idle(idle) = &mut self.state else {
            return None;
        };
        idle.advance(now);
        let (used, counter) = match idle.counter {
            Counter::Unread => (0, Counter::First(cpu)),
            Counter::First(last) | Counter::Later(last) => {
                (cpu.saturating_sub(last), Counter::Later(cpu))
            }
        };
        let throttled = std::mem::take(&mut idle.throttled);
        let running = std::mem::take(&mut idle.running);
        (idle.counter, self.last_read) = (counter, now);

        let quiet = ((throttled + running) as f64 * QUIET) as Nanos;
        let most = if running > 0 {
            MILLISECOND
        } else {
            MOST_EXCESS
        };
        self.excess = (self.excess + used).saturating_sub(quiet).min(most);
        if running > 0 {
            let weight = (running as f64 / REVIEW as f64).min(1.0);
            self.share += ((used as f64 / running as f64).min(1.0) - self.share) * weight;
        } else if !self.wants_core() {
            self.share = 1.0;
        }
        let unhindered = if self.wants_core() { 0 } else { throttled };
        self.left = (self.left).saturating_sub(unhindered + running / self.co_scheduled as Nanos);
        if throttled > 0 && running == 0 {
            self.throttled_use += used;
        }
        Some(used)
    }

    pub(super) fn borrow(&mut self, now: Nanos, core: usize, co_scheduled: usize) -> Pace {
        (self.last_loan, self.co_scheduled) = (now, co_scheduled);
        self.placement = Placement::Core(core);
        Pace::Running(core)
    }

    /// Says whether that changed it.
    pub(super) fn set_pace(&mut self, now: Nanos, pace: Pace) -> bool {
        let State::Idle(idle) = &mut self.state else {
            return false;
        };
        idle.advance(now);
        std::mem::replace(&mut idle.pace, pace) != pace
    }
}

impl Idle {
    fn advance(&mut self, now: Nanos) {
        let elapsed = now - std::mem::replace(&mut self.since, now);
        match self.pace {
            Pace::Frozen => {}
            Pace::Throttled => self.throttled += elapsed,
            Pace::Running(_) => self.running += elapsed,
        }
    }
}
