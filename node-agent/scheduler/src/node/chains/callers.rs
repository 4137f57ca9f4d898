//! Whether a revision's calls make calls, and how large their chains grow.

use std::collections::{BTreeSet, VecDeque};

use slotmap::SecondaryMap;

use crate::{ChainLimit, Nanos, RevisionId, SECOND};

/// A new revision whose first call has made no call in this time is taken to make none.
const TRIAL: Nanos = 2 * SECOND;
/// A chain is remembered for up to twice this, so that one runaway recursion is not for ever.
const PERIOD: Nanos = 600 * SECOND;

/// How much of each `ChainLimit` a chain takes.
pub(crate) type Needs = [u128; 3];

#[derive(Debug, Default)]
pub(crate) struct Callers {
    /// Only for the revisions that have made calls, or might.
    patterns: SecondaryMap<RevisionId, Pattern>,
    /// The revisions that have calls here, and may make calls.
    present: BTreeSet<RevisionId>,
    trials: VecDeque<(Nanos, RevisionId)>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Pattern {
    has_called: bool,
    trial: Trial,
    /// The most that a chain below it took, in `period` and the one before.
    needs: [Needs; 2],
    /// Which `PERIOD` saw its latest chain.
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

impl Callers {
    /// For a new revision whose calls might make calls.
    pub(crate) fn put_on_trial(&mut self, revision: RevisionId) {
        let trial = Trial::Due;
        (self.patterns).insert(
            revision,
            Pattern {
                trial,
                ..Pattern::default()
            },
        );
    }

    pub(crate) fn forget(&mut self, revision: RevisionId) {
        self.patterns.remove(revision);
    }

    /// New code may call more, so it still has its own trial.
    pub(crate) fn inherit(&mut self, old: RevisionId, new: RevisionId) {
        let trial = self.pattern(new).trial;
        (self.patterns).insert(
            new,
            Pattern {
                trial,
                ..self.pattern(old)
            },
        );
        self.note_arrival(new);
    }

    pub(crate) fn note_arrival(&mut self, revision: RevisionId) {
        if self.may_call(revision) {
            self.present.insert(revision);
        }
    }

    pub(crate) fn note_run(&mut self, now: Nanos, revision: RevisionId) {
        if let Some(pattern) = self.patterns.get_mut(revision)
            && pattern.trial == Trial::Due
        {
            pattern.trial = Trial::Running;
            (self.trials).push_back((now.saturating_add(TRIAL), revision));
        }
    }

    pub(crate) fn note_finish(&mut self, revision: RevisionId) {
        if let Some(pattern) = self.patterns.get_mut(revision) {
            pattern.trial = Trial::Over;
        }
    }

    /// A call of `caller` has a chain below it that takes so much.
    pub(crate) fn note_chain(&mut self, now: Nanos, caller: RevisionId, needs: Needs) {
        let mut pattern = self.pattern(caller);
        (pattern.needs, pattern.period) = (pattern.remembered(now), now / PERIOD);
        for (known, need) in pattern.needs[0].iter_mut().zip(needs) {
            *known = need.max(*known);
        }
        pattern.has_called = true;
        self.patterns.insert(caller, pattern);
        self.present.insert(caller);
    }

    pub(crate) fn forget_absent(&mut self, has_calls: impl Fn(RevisionId) -> bool) {
        let may_call = |it| self.patterns.get(it).is_some_and(Pattern::may_call);
        self.present.retain(|&it| may_call(it) && has_calls(it));
    }

    pub(crate) fn next_timeout(&self) -> Nanos {
        self.trials.front().map_or(Nanos::MAX, |it| it.0)
    }

    /// One that has made a call goes on until a call ends, when its whole chain has been seen.
    pub(crate) fn end_trials(&mut self, now: Nanos) {
        while let Some((_, revision)) = self.trials.pop_front_if(|it| it.0 <= now) {
            if !self.has_called(revision) {
                self.note_finish(revision);
            }
        }
    }

    pub(crate) fn has_called(&self, revision: RevisionId) -> bool {
        self.patterns.get(revision).is_some_and(|it| it.has_called)
    }

    pub(super) fn may_call(&self, revision: RevisionId) -> bool {
        self.patterns.get(revision).is_some_and(Pattern::may_call)
    }

    pub(super) fn is_on_trial(&self, revision: RevisionId) -> bool {
        (self.patterns.get(revision)).is_some_and(|it| it.trial != Trial::Over)
    }

    /// The most of a limit that a chain below one of the revision's calls has taken lately.
    pub(super) fn need(&self, now: Nanos, revision: RevisionId, limit: ChainLimit) -> u128 {
        let [lately, before] = self.pattern(revision).remembered(now);
        lately[limit as usize].max(before[limit as usize])
    }

    pub(super) fn present(&self) -> impl Iterator<Item = RevisionId> {
        self.present.iter().copied().filter(|&it| self.may_call(it))
    }

    fn pattern(&self, revision: RevisionId) -> Pattern {
        self.patterns.get(revision).copied().unwrap_or_default()
    }
}

impl Pattern {
    fn may_call(&self) -> bool {
        self.has_called || self.trial != Trial::Over
    }

    fn remembered(&self, now: Nanos) -> [Needs; 2] {
        match now / PERIOD - self.period {
            0 => self.needs,
            1 => [[0; 3], self.needs[0]],
            _ => Default::default(),
        }
    }
}
