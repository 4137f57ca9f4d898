//! At most one timer for each revision.

use std::collections::BTreeSet;

use slotmap::SecondaryMap;

use crate::{Nanos, RevisionId};

#[derive(Debug, Default)]
pub(crate) struct Timers {
    order: BTreeSet<(Nanos, RevisionId)>,
    due: SecondaryMap<RevisionId, Nanos>,
}

impl Timers {
    pub(crate) fn get(&self, revision: RevisionId) -> Option<Nanos> {
        self.due.get(revision).copied()
    }

    pub(crate) fn set(&mut self, revision: RevisionId, due: Nanos) {
        self.cancel(revision);
        self.due.insert(revision, due);
        self.order.insert((due, revision));
    }

    pub(crate) fn cancel(&mut self, revision: RevisionId) {
        if let Some(due) = self.due.remove(revision) {
            self.order.remove(&(due, revision));
        }
    }

    pub(crate) fn next(&self) -> Nanos {
        self.order.first().map_or(Nanos::MAX, |&(due, _)| due)
    }

    /// Takes the first timer if it is due by `until`. Its revision may be gone.
    pub(crate) fn pop(&mut self, until: Nanos) -> Option<RevisionId> {
        let &(_, revision) = self.order.first().filter(|&&(due, _)| due <= until)?;
        self.order.pop_first();
        self.due.remove(revision);
        Some(revision)
    }
}
