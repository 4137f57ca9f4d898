//! Whether a revision's calls make calls, and how large their chains grow.

use crate::scheduler::Scheduler;
use crate::{ChainLimit, Nanos, RevisionId, SECOND};

/// A new revision whose first call has made no call in this time is taken to make none.
const TRIAL: Nanos = 2 * SECOND;
/// A chain is remembered for up to twice this, so that one runaway recursion is not for ever.
const MEMORY: Nanos = 600 * SECOND;

/// What is known of the calls that a revision's calls make.
#[derive(Debug, Default)]
pub(in crate::scheduler) struct Habits {
    pub(in crate::scheduler) has_called: bool,
    trial: Trial,
    /// The most of each `ChainLimit` that a chain below it took, in `period` and the one before.
    needs: [[u128; 3]; 2],
    /// Which stretch of `MEMORY` saw its latest chain.
    period: Nanos,
}

/// Until it is over, the revision's calls may need anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Trial {
    Due,
    Running,
    #[default]
    Over,
}

impl Habits {
    pub(in crate::scheduler) fn new(may_call: bool) -> Self {
        Self {
            trial: if may_call { Trial::Due } else { Trial::Over },
            ..Self::default()
        }
    }

    /// New code may call more, so it still has its own trial.
    pub(in crate::scheduler) fn inherit(&mut self, old: &Self) {
        *self = Self {
            trial: self.trial,
            ..*old
        };
    }

    pub(in crate::scheduler) fn note_finish(&mut self) {
        self.trial = Trial::Over;
    }

    pub(super) fn is_on_trial(&self) -> bool {
        self.trial != Trial::Over
    }

    pub(super) fn may_call(&self) -> bool {
        self.has_called || self.is_on_trial()
    }

    fn remembered(&self, now: Nanos) -> [[u128; 3]; 2] {
        match now / MEMORY - self.period {
            0 => self.needs,
            1 => [[0; 3], self.needs[0]],
            _ => Default::default(),
        }
    }

    pub(super) fn need(&self, now: Nanos, limit: ChainLimit) -> u128 {
        let [lately, before] = self.remembered(now);
        lately[limit as usize].max(before[limit as usize])
    }

    pub(super) fn learn(&mut self, now: Nanos, needs: [u128; 3]) {
        (self.needs, self.period) = (self.remembered(now), now / MEMORY);
        for (known, need) in self.needs[0].iter_mut().zip(needs) {
            *known = need.max(*known);
        }
        self.has_called = true;
    }
}

impl Scheduler {
    pub(in crate::scheduler) fn time_trial(&mut self, revision: RevisionId) {
        let habits = &mut self.revisions[revision].habits;
        if habits.trial == Trial::Due {
            habits.trial = Trial::Running;
            (self.chains.trials).push_back((self.now.saturating_add(TRIAL), revision));
        }
    }

    /// One that has made a call goes on until a call ends, when its whole chain has been seen.
    pub(in crate::scheduler) fn end_trials(&mut self) {
        while let Some((_, revision)) = self.chains.trials.pop_front_if(|it| it.0 <= self.now) {
            if let Some(record) = self.revisions.get_mut(revision)
                && !record.habits.has_called
            {
                record.habits.trial = Trial::Over;
            }
        }
    }
}
