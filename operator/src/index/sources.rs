//! Follows the Secrets and ConfigMaps that Functions name, and holds no others.

use std::collections::BTreeSet;

use corelane_crds::{Declared, Invalid, Source, SourceRef};
use corelane_model::Revision;

use super::{Index, Key, Task};

#[derive(Default)]
pub(super) struct Tracked {
    users: BTreeSet<Key>,
    /// `None` until the first fetch is done, and `Some(None)` if there is no such object.
    content: Option<Option<Source>>,
    fetch: Fetch,
}

/// There is one at a time, so that an older answer cannot overtake a newer one.
#[derive(Clone, Copy, Default, PartialEq)]
enum Fetch {
    #[default]
    None,
    Queued,
    Running,
    /// The object changed while it ran.
    Outdated,
}

impl Index {
    pub(super) fn track(&mut self, user: &Key, sources: &BTreeSet<SourceRef>) {
        for source in sources {
            let tracked = self.sources.entry(source.clone()).or_default();
            tracked.users.insert(user.clone());
            if tracked.content.is_none() && tracked.fetch == Fetch::None {
                self.refetch(source);
            }
        }
    }

    pub(super) fn untrack<'a>(
        &mut self,
        user: &Key,
        sources: impl IntoIterator<Item = &'a SourceRef>,
    ) {
        for source in sources {
            if let Some(tracked) = self.sources.get_mut(source) {
                tracked.users.remove(user);
            }
            self.drop_if_unused(source);
        }
    }

    pub(super) fn refetch(&mut self, source: &SourceRef) {
        let Some(tracked) = self.sources.get_mut(source) else {
            return;
        };
        tracked.fetch = match tracked.fetch {
            Fetch::None => {
                self.tasks.push_back(Task::Fetch(source.clone()));
                Fetch::Queued
            }
            Fetch::Queued => Fetch::Queued,
            Fetch::Running | Fetch::Outdated => Fetch::Outdated,
        };
    }

    pub(super) fn begin_fetch(&mut self, source: &SourceRef) {
        if let Some(tracked) = self.sources.get_mut(source) {
            tracked.fetch = Fetch::Running;
        }
    }

    pub(super) fn take_fetched(&mut self, source: &SourceRef, content: Option<Source>) {
        let Some(tracked) = self.sources.get_mut(source) else {
            return;
        };
        let outdated = std::mem::take(&mut tracked.fetch) == Fetch::Outdated;
        if tracked.content.as_ref() != Some(&content) {
            tracked.content = Some(content);
            for user in tracked.users.clone() {
                self.resolve(&user);
            }
        }
        self.drop_if_unused(source);
        if outdated {
            self.refetch(source);
        }
    }

    /// `None` while something that it names has yet to be read.
    pub(super) fn look_up(&self, function: &Declared) -> Option<Result<Revision, Invalid>> {
        let content = |source: &SourceRef| self.sources.get(source)?.content.as_ref();
        let loaded = function
            .references()
            .iter()
            .all(|source| content(source).is_some());
        loaded.then(|| function.resolve(&|source| content(source)?.as_ref()))
    }

    fn drop_if_unused(&mut self, source: &SourceRef) {
        let unused = |tracked: &Tracked| tracked.users.is_empty() && tracked.fetch == Fetch::None;
        if self.sources.get(source).is_some_and(unused) {
            self.sources.remove(source);
        }
    }
}
