//! The revisions whose position in some order is due for another look.

use slotmap::SecondaryMap;

use crate::RevisionId;

/// Holds each revision at most once, and gives the latest first.
#[derive(Debug, Default)]
pub(crate) struct Changed {
    is_listed: SecondaryMap<RevisionId, bool>,
    list: Vec<RevisionId>,
}

impl Changed {
    pub(crate) fn add_revision(&mut self, revision: RevisionId) {
        self.is_listed.insert(revision, false);
    }

    pub(crate) fn remove_revision(&mut self, revision: RevisionId) {
        self.is_listed.remove(revision);
        self.list.retain(|&it| it != revision);
    }

    pub(crate) fn push(&mut self, revision: RevisionId) {
        if !std::mem::replace(&mut self.is_listed[revision], true) {
            self.list.push(revision);
        }
    }

    pub(crate) fn pop(&mut self) -> Option<RevisionId> {
        let revision = self.list.pop()?;
        self.is_listed[revision] = false;
        Some(revision)
    }
}
