//! Which calls wait for which.

use super::{Call, Kin, Queue};
use crate::CallId;

impl Queue {
    /// Makes a call that has just been queued a child of `parent`, which is running.
    pub(crate) fn adopt(&mut self, parent: CallId, child: CallId) {
        self.calls[parent].kin.children += 1;
        self.calls[child].kin.parent = Some((parent, self.calls[parent].serial()));
        self.children
            .extend(key(&self.calls[child]).zip(Some(child)));
    }

    pub(crate) fn kin_mut(&mut self, call: CallId) -> &mut Kin {
        &mut self.calls[call].kin
    }

    pub(crate) fn parent_of(&self, call: CallId) -> Option<&Call> {
        self.get(self.get(call)?.parent()?)
    }

    /// `first`, its parent and so on, as far as they still run.
    pub(crate) fn chain(&self, first: Option<CallId>) -> impl Iterator<Item = (CallId, &Call)> {
        let look_up = |id: Option<CallId>| Some((id?, self.get(id?)?));
        std::iter::successors(look_up(first), move |(_, call)| look_up(call.parent()))
    }

    pub(crate) fn has_children(&self) -> bool {
        !self.children.is_empty()
    }

    /// The first queued child of the oldest parent with this serial number or a higher one, and
    /// that parent's.
    pub(crate) fn first_child_from(&self, serial: u64) -> Option<(u64, CallId)> {
        let (&(parent, _), &child) = self.children.range((serial, 0)..).next()?;
        Some((parent, child))
    }

    pub(crate) fn is_first_child(&self, id: CallId) -> bool {
        let first = key(&self.calls[id]).and_then(|(parent, _)| self.first_child_from(parent));
        first.is_some_and(|(_, first)| first == id)
    }
}

/// Where a child is filed while it is queued.
pub(super) fn key(call: &Call) -> Option<(u64, u64)> {
    (call.kin.parent).map(|(_, parent)| (parent, call.serial()))
}
