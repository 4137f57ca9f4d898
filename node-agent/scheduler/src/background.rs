//! Core time for what a call leaves running after its reply.
//!
//! The scheduler freezes an idle sandbox as ever, and for a while this takes it from there. One
//! that is quiet is throttled, which is enough for timers and I/O. One that wants more is lent a
//! core that no call is using, and is frozen as soon as a call does.
//!
//! A driver reports events, and at each [`Background::poll_timeout`] reads CPU counters and calls
//! [`Background::review`].

mod demand;
mod loans;
mod overuse;
mod pace;
mod work;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use slotmap::SecondaryMap;

pub use self::demand::Call;
use self::demand::Demand;
use self::loans::Loans;
use self::overuse::Overuse;
pub use self::pace::Pace;
use self::pace::{QUICK_REVIEW, REVIEW};
use self::work::Work;
use crate::{Config, Nanos, Placement, SandboxId, nanos};

/// How long a sandbox may work after a reply, unless its `timeout` is less.
pub const WINDOW: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Pace(SandboxId, Pace),
    /// Its time is over, and it is to be frozen. It `is_busy` if it still wanted a core.
    End {
        sandbox: SandboxId,
        is_busy: bool,
    },
}

#[derive(Debug, Default)]
pub struct Background {
    work: SecondaryMap<SandboxId, Work>,
    demand: Demand,
    loans: Loans,
    overuse: Overuse,
    reviewed: Nanos,
    is_urgent: bool,
    actions: VecDeque<Action>,
}

impl Background {
    /// A call of the tenant has ended in the sandbox, which may now work for `window`.
    pub fn handle_reply(
        &mut self,
        now: Duration,
        sandbox: SandboxId,
        tenant: u64,
        window: Duration,
    ) {
        if self.work.is_empty() {
            self.reviewed = nanos(now);
        }
        if let Some(entry) = self.work.entry(sandbox) {
            let work = entry.or_insert_with(|| Work::new(tenant, nanos(now)));
            work.renew(nanos(now), nanos(window));
            self.loans.note_call_ended();
        }
    }

    /// The scheduler has frozen or given up the sandbox, which last ran at `placement`.
    pub fn handle_idle(&mut self, now: Duration, sandbox: SandboxId, placement: Placement) {
        if let Some(work) = self.work.get_mut(sandbox) {
            work.begin_idle(nanos(now), placement);
        }
    }

    /// The scheduler has put the sandbox on a core: for a call, or to start.
    pub fn handle_placed(&mut self, now: Duration, sandbox: SandboxId, placement: Placement) {
        self.demand.forget(sandbox);
        if let Some(work) = self.work.get_mut(sandbox) {
            work.end_idle();
        }
        self.loans.recall(sandbox, placement, |borrower| {
            self.work[borrower].set_pace(nanos(now), Pace::Frozen);
            self.actions.push_back(Action::Pace(borrower, Pace::Frozen));
        });
    }

    /// Forgets a sandbox that is being stopped.
    pub fn remove(&mut self, sandbox: SandboxId) {
        self.work.remove(sandbox);
        self.demand.forget(sandbox);
        self.loans.remove(sandbox);
    }

    /// Whether the sandbox may still have work from a call that has ended.
    pub fn has(&self, sandbox: SandboxId) -> bool {
        self.work.contains_key(sandbox)
    }

    pub fn is_empty(&self) -> bool {
        self.work.is_empty()
    }

    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub fn poll_timeout(&self) -> Option<Duration> {
        let wait = if self.is_urgent { QUICK_REVIEW } else { REVIEW };
        (!self.is_empty()).then(|| Duration::from_nanos(self.reviewed + wait))
    }

    /// The idle sandboxes whose counters the next review needs.
    pub fn to_measure(&self, now: Duration) -> impl Iterator<Item = SandboxId> {
        let due = (self.work.iter()).filter(move |(_, work)| work.needs_reading(nanos(now)));
        due.map(|(sandbox, _)| sandbox)
    }

    /// Whether the next review needs the counters of running calls too.
    pub fn wants_cores(&self) -> bool {
        self.work.values().any(|it| it.is_idle() && it.wants_core())
    }

    /// Takes an idle sandbox's CPU counter. Gives what it has used since the last, unless it has
    /// had a call meanwhile.
    pub fn handle_cpu(
        &mut self,
        now: Duration,
        sandbox: SandboxId,
        cpu: Duration,
    ) -> Option<Duration> {
        let used = self.work.get_mut(sandbox)?.read(nanos(now), nanos(cpu))?;
        Some(Duration::from_nanos(used))
    }

    /// Ends the windows that are over, and sets every other idle sandbox's pace.
    pub fn review(&mut self, now: Duration, config: &Config, calls: &[Call]) {
        let now = nanos(now);
        self.end_windows(now, config);
        let spare = self.demand.spare_cores(now, config.cores, calls);
        for work in self.work.values_mut() {
            (self.overuse).add(work.placement(), work.take_throttled_use(), &spare);
        }
        self.overuse.allow(now - self.reviewed, config.cores);

        let wants_core = |(_, work): &(_, &Work)| work.has_reading() && work.wants_core();
        let wanting = loans::round_robin(now, self.work.iter().filter(wants_core));
        self.loans = Loans::new(&wanting, &spare, calls, config.tenant_cores());

        // Each would use up its 1%, so they take turns at that too.
        let mut throttled = BTreeMap::new();
        for &(sandbox, work) in wanting.iter().filter(|(_, work)| work.has_had_no_core(now)) {
            throttled.entry(work.placement()).or_insert(sandbox);
        }
        self.is_urgent = !wanting.is_empty();
        for (sandbox, work) in self.work.iter_mut().filter(|(_, work)| work.has_reading()) {
            let has_turn = !work.wants_core() || throttled.get(&work.placement()) == Some(&sandbox);
            let pace = match self.loans.core_of(sandbox) {
                Some(core) => work.borrow(now, core, self.loans.count_on(core)),
                None if has_turn && !self.overuse.has(work.placement()) => Pace::Throttled,
                None => Pace::Frozen,
            };
            if work.set_pace(now, pace) {
                self.actions.push_back(Action::Pace(sandbox, pace));
            }
            self.is_urgent |= work.is_unmeasured();
        }
        self.reviewed = now;
    }

    /// Time in which a sandbox was held back does not count, up to the longest that a call waits.
    fn end_windows(&mut self, now: Nanos, config: &Config) {
        let is_allowed = config.strategy.allows_background_work();
        self.work.retain(|sandbox, work| {
            let is_over =
                work.is_idle() && (!is_allowed || work.is_over(now, nanos(config.max_wait)));
            let is_busy = work.wants_core();
            (self.actions).extend(is_over.then_some(Action::End { sandbox, is_busy }));
            !is_over
        });
    }
}

#[cfg(test)]
mod tests;
