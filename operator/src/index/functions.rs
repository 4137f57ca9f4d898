//! Takes Functions from their spec to a revision, and says what each step changed.

mod function;
mod quota;
mod sources;

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use corelane_crds::{Source, SourceRef};
use corelane_model::{FunctionReport, NodePolicy, backoff};
use kube::api::DynamicObject;

pub(super) use self::function::{Diff, Function, Latest, LatestChange, Refusal};
use self::{quota::Quotas, sources::Sources};
use super::{
    clock::{Clock, Timer},
    key::Key,
    messages::{Pinned, Status, Task},
};

const LONGEST_LOOKUP_DELAY: Duration = Duration::from_mins(5);

#[derive(Default)]
pub(super) struct Functions {
    by_key: HashMap<Key, Function>,
    /// Saved revisions by UID, until their Functions are listed.
    saved: HashMap<String, Pinned>,
    sources: Sources,
    quotas: Quotas,
    changes: VecDeque<(Key, Change)>,
}

pub(super) enum Change {
    /// With the status that the API server has.
    Added {
        uid: String,
        status: Box<Status>,
    },
    Updated(Diff),
    /// With its UID, if a revision may have been saved under that.
    Removed {
        saved_as: Option<String>,
    },
}

impl Functions {
    pub(super) fn new(saved: HashMap<String, Pinned>) -> Self {
        Self {
            saved,
            ..Self::default()
        }
    }

    pub(super) fn get(&self, key: &str) -> Option<&Function> {
        self.by_key.get(key)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Key, &Function)> {
        self.by_key.iter()
    }

    pub(super) fn poll_change(&mut self) -> Option<(Key, Change)> {
        while let Some(key) = self.quotas.poll_fitting() {
            self.resolve(&key);
        }
        self.changes.pop_front()
    }

    pub(super) fn poll_task(&mut self) -> Option<Task> {
        self.sources.poll_fetch().map(Task::Fetch)
    }

    pub(super) fn apply(&mut self, key: &Key, object: &DynamicObject) {
        let uid = object.metadata.uid.clone().unwrap_or_default();
        if self.get(key).is_some_and(|known| known.uid() != uid) {
            self.delete(key);
        }
        let former = self.get(key).map(Function::references);
        let was_public = self.get(key).is_some_and(Function::is_public);
        match self.by_key.get_mut(key) {
            Some(known) => {
                if !known.set_spec(object) {
                    return;
                }
            }
            None => {
                let function = Function::new(uid.clone(), object, self.saved.remove(&uid));
                self.by_key.insert(key.clone(), function);
                let status = Box::new(Status::of_function(object));
                self.report(key, Change::Added { uid, status });
            }
        }
        let function = &self.by_key[key];
        (self.sources).replace(key, &former.unwrap_or_default(), &function.references());
        if function.is_public() != was_public {
            self.report(key, Change::Updated(Diff::for_all()));
        }
        self.resolve(key);
    }

    pub(super) fn delete(&mut self, key: &Key) {
        let Some(function) = self.by_key.remove(key) else {
            return;
        };
        (self.sources).replace(key, &function.references(), &Default::default());
        self.quotas.remove(key);
        let saved_as = function.stable().map(|_| function.uid().to_owned());
        self.report(key, Change::Removed { saved_as });
    }

    /// The UIDs of the saved revisions that no Function has claimed.
    pub(super) fn take_orphans(&mut self) -> impl Iterator<Item = String> + use<> {
        std::mem::take(&mut self.saved).into_keys()
    }

    pub(super) fn note_saved(&mut self, key: &Key, revision: &Pinned) {
        if let Some(function) = self.by_key.get_mut(key) {
            function.note_saved(revision);
        }
    }

    pub(super) fn refetch(&mut self, source: &SourceRef) {
        self.sources.refetch(source);
    }

    pub(super) fn take_fetched(&mut self, source: &SourceRef, content: Option<Source>) {
        for user in self.sources.take_fetched(source, content) {
            self.resolve(&user);
        }
    }

    /// Ends the lookup for the revision with this id, or has it tried again.
    pub(super) fn take_digest(
        &mut self,
        key: &Key,
        id: &str,
        digest: Result<Option<String>, String>,
        clock: &mut Clock,
    ) {
        self.update(key, |function| match digest {
            Ok(digest) => function.pin(id, digest),
            Err(error) => {
                if let Some(failures) = function.fail_to_pin(id, error) {
                    let delay = backoff::delay(failures, LONGEST_LOOKUP_DELAY);
                    clock.set_timer(delay, Timer::Lookup(key.clone(), id.into()));
                }
            }
        });
    }

    pub(super) fn set_report(&mut self, node: &Key, key: &Key, report: Option<FunctionReport>) {
        self.update(key, |function| function.set_report(node, report));
    }

    /// Forgets what else the node has reported.
    pub(super) fn replace_reports(&mut self, node: &Key, reports: Vec<(String, FunctionReport)>) {
        let mut reports: HashMap<_, _> = reports.into_iter().collect();
        for key in self.keys() {
            self.set_report(node, &key, reports.remove(&*key));
        }
    }

    /// A node reports no more on a function that its policy has come to refuse.
    pub(super) fn drop_unserved_reports<'a>(
        &mut self,
        policy_of: impl Fn(&Key) -> Option<&'a NodePolicy>,
    ) {
        for key in self.keys() {
            self.update(&key, |function| function.drop_unserved_reports(&policy_of));
        }
    }

    #[cfg(test)]
    pub(super) fn holds_no_source(&self) -> bool {
        self.sources.is_empty()
    }

    fn resolve(&mut self, key: &Key) {
        let Some(function) = self.by_key.get(key) else {
            return;
        };
        let refused = |reason, invalid: &dyn ToString| Latest::Refused {
            reason,
            message: invalid.to_string(),
        };
        let latest = match function.declared().map(|it| self.sources.resolve(it)) {
            Err(invalid) => refused(Refusal::InvalidSpec, invalid),
            Ok(None) => Latest::Loading,
            Ok(Some(Err(invalid))) => refused(Refusal::InvalidReference, &invalid),
            Ok(Some(Ok(revision))) => {
                // A saved revision counts from here on.
                self.quotas.count(key, function.held_revisions());
                match self.quotas.admit(key, &revision) {
                    Ok(()) => function.next_step(revision),
                    Err(message) => refused(Refusal::ConfigTooLarge, &message),
                }
            }
        };
        self.update(key, |function| function.set_latest(latest));
    }

    /// Every change to a function goes through here, so that agents hear of just what differs.
    fn update(&mut self, key: &Key, change: impl FnOnce(&mut Function)) {
        let Some(function) = self.by_key.get_mut(key) else {
            return;
        };
        let diff = function.update(change);
        self.quotas.count(key, function.held_revisions());
        self.report(key, Change::Updated(diff));
    }

    fn report(&mut self, key: &Key, change: Change) {
        self.changes.push_back((key.clone(), change));
    }

    fn keys(&self) -> Vec<Key> {
        self.by_key.keys().cloned().collect()
    }
}
