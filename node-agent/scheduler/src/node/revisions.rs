//! The revisions on this node, and what it has seen of each.

use std::ops::{Index, IndexMut};

use slotmap::SlotMap;

use crate::estimates::history::{Arrival, History};
use crate::estimates::profile::Profile;
use crate::estimates::waits::{CallerTimeout, SandboxWait};
use crate::estimates::window::Window;
use crate::{Config, Nanos, RevisionId, TenantId, nanos};

#[derive(Debug, Default)]
pub(crate) struct Revisions {
    revisions: SlotMap<RevisionId, Revision>,
    window: Window,
}

#[derive(Debug)]
pub(crate) struct Revision {
    pub(crate) tenant: TenantId,
    pub(crate) pausable: bool,
    pub(crate) image: Image,
    pub(crate) history: History,
    pub(crate) profile: Profile,
    pub(crate) sandbox_wait: SandboxWait,
    pub(crate) caller_timeout: CallerTimeout,
    /// Its record stays until its last sandbox stops.
    is_removed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Image {
    Unknown,
    Preparing,
    Present,
}

impl Revisions {
    pub(super) fn add(&mut self, tenant: TenantId, pausable: bool) -> RevisionId {
        self.revisions.insert(Revision {
            tenant,
            pausable,
            image: Image::Unknown,
            history: History::new(&mut self.window),
            profile: Profile::default(),
            sandbox_wait: SandboxWait::default(),
            caller_timeout: CallerTimeout::default(),
            is_removed: false,
        })
    }

    pub(super) fn deactivate(&mut self, revision: RevisionId) {
        self[revision].is_removed = true;
    }

    pub(super) fn remove(&mut self, revision: RevisionId) {
        if let Some(record) = self.revisions.remove(revision) {
            record.history.close(&mut self.window);
        }
    }

    pub(crate) fn configure(&mut self, config: &Config) {
        self.window.length = nanos(config.fair_choice_window);
        for record in self.revisions.values_mut() {
            record.history.trim(config.history_size);
        }
    }

    /// Hands what is known of one revision's calls on to the next.
    pub(super) fn inherit(&mut self, old: RevisionId, new: RevisionId) {
        if let Some([from, to]) = self.revisions.get_disjoint_mut([old, new]) {
            std::mem::swap(&mut from.history, &mut to.history);
            to.profile = std::mem::take(&mut from.profile);
        }
    }

    pub(crate) fn record_arrival(&mut self, now: Nanos, revision: RevisionId) -> Arrival {
        (self.revisions[revision].history).record_arrival(now, &mut self.window)
    }

    /// The revision's arrivals in FC's window.
    pub(crate) fn recent_calls(&self, revision: RevisionId) -> u64 {
        self[revision].history.recent_calls(&self.window)
    }

    pub(crate) fn get(&self, revision: RevisionId) -> Option<&Revision> {
        self.revisions.get(revision)
    }

    pub(crate) fn is_active(&self, revision: RevisionId) -> bool {
        self.get(revision).is_some_and(|it| !it.is_removed)
    }

    /// Those that are removed but still have sandboxes included.
    pub(crate) fn ids(&self) -> Vec<RevisionId> {
        self.revisions.keys().collect()
    }
}

impl Index<RevisionId> for Revisions {
    type Output = Revision;

    fn index(&self, id: RevisionId) -> &Revision {
        &self.revisions[id]
    }
}

impl IndexMut<RevisionId> for Revisions {
    fn index_mut(&mut self, id: RevisionId) -> &mut Revision {
        &mut self.revisions[id]
    }
}
