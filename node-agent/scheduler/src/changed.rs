//! The functions whose place in some order is due for another look.

use slotmap::SecondaryMap;

use crate::RevisionId;

/// Holds each function at most once, and gives the latest first.
#[derive(Debug, Default)]
pub(crate) struct Changed {
    is_listed: SecondaryMap<RevisionId, bool>,
    list: Vec<RevisionId>,
}

impl Changed {
    pub(crate) fn add_function(&mut self, function: RevisionId) {
        self.is_listed.insert(function, false);
    }

    pub(crate) fn remove_function(&mut self, function: RevisionId) {
        self.is_listed.remove(function);
        self.list.retain(|&it| it != function);
    }

    pub(crate) fn push(&mut self, function: RevisionId) {
        if !std::mem::replace(&mut self.is_listed[function], true) {
            self.list.push(function);
        }
    }

    pub(crate) fn pop(&mut self) -> Option<RevisionId> {
        let function = self.list.pop()?;
        self.is_listed[function] = false;
        Some(function)
    }
}
