//! Follows the Secrets and ConfigMaps that Functions name, and holds no others.

use std::collections::{BTreeSet, HashMap, VecDeque};

use corelane_crds::{Declared, Invalid, Source, SourceRef};
use corelane_model::Revision;

use crate::index::key::Key;

#[derive(Default)]
pub(super) struct Sources {
    tracked: HashMap<SourceRef, Tracked>,
    queue: VecDeque<SourceRef>,
}

#[derive(Default)]
struct Tracked {
    users: BTreeSet<Key>,
    content: Content,
    fetch: Fetch,
}

#[derive(Default, PartialEq)]
enum Content {
    #[default]
    Unread,
    Missing,
    Read(Source),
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

impl Sources {
    /// Follows a change in which sources a function names.
    pub(super) fn replace(
        &mut self,
        user: &Key,
        former: &BTreeSet<SourceRef>,
        named: &BTreeSet<SourceRef>,
    ) {
        for source in named {
            let tracked = self.tracked.entry(source.clone()).or_default();
            tracked.users.insert(user.clone());
            if tracked.content == Content::Unread && tracked.fetch == Fetch::None {
                self.refetch(source);
            }
        }
        for source in former.difference(named) {
            if let Some(tracked) = self.tracked.get_mut(source) {
                tracked.users.remove(user);
            }
            self.drop_if_unused(source);
        }
    }

    pub(super) fn refetch(&mut self, source: &SourceRef) {
        let Some(tracked) = self.tracked.get_mut(source) else {
            return;
        };
        tracked.fetch = match tracked.fetch {
            Fetch::None => {
                self.queue.push_back(source.clone());
                Fetch::Queued
            }
            Fetch::Queued => Fetch::Queued,
            Fetch::Running | Fetch::Outdated => Fetch::Outdated,
        };
    }

    pub(super) fn poll_fetch(&mut self) -> Option<SourceRef> {
        let source = self.queue.pop_front()?;
        if let Some(tracked) = self.tracked.get_mut(&source) {
            tracked.fetch = Fetch::Running;
        }
        Some(source)
    }

    /// Gives the functions for which it has changed.
    pub(super) fn take_fetched(&mut self, source: &SourceRef, found: Option<Source>) -> Vec<Key> {
        let Some(tracked) = self.tracked.get_mut(source) else {
            return Vec::new();
        };
        let is_outdated = std::mem::take(&mut tracked.fetch) == Fetch::Outdated;
        let (content, mut users) = (found.map_or(Content::Missing, Content::Read), Vec::new());
        if tracked.content != content {
            tracked.content = content;
            users.extend(tracked.users.iter().cloned());
        }
        self.drop_if_unused(source);
        if is_outdated {
            self.refetch(source);
        }
        users
    }

    /// `None` while something that it names has yet to be read.
    pub(super) fn resolve(&self, function: &Declared) -> Option<Result<Revision, Invalid>> {
        let content = |source: &SourceRef| self.tracked.get(source).map(|it| &it.content);
        let is_unread = |source| matches!(content(source), None | Some(Content::Unread));
        if function.references().iter().any(is_unread) {
            return None;
        }
        Some(function.resolve(&|source| match content(source)? {
            Content::Read(source) => Some(source),
            Content::Unread | Content::Missing => None,
        }))
    }

    #[cfg(test)]
    pub(super) fn is_empty(&self) -> bool {
        self.tracked.is_empty()
    }

    fn drop_if_unused(&mut self, source: &SourceRef) {
        let unused = |tracked: &Tracked| tracked.users.is_empty() && tracked.fetch == Fetch::None;
        if self.tracked.get(source).is_some_and(unused) {
            self.tracked.remove(source);
        }
    }
}
