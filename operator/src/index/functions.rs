//! Takes Functions from their spec to a revision, and passes changes on.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use corelane_crds::{Declared, Invalid};
use corelane_model::Revision;
use kube::api::DynamicObject;
use serde::Deserialize;

use super::{
    Index, Key, Pinned, Target, Task, Timer,
    function::{Function, Latest},
    messages::Status,
};
use crate::backoff;

const LONGEST_PIN_DELAY: Duration = Duration::from_mins(5);

impl Index {
    pub(super) fn apply_function(&mut self, key: Key, object: &DynamicObject) {
        let uid = object.metadata.uid.clone().unwrap_or_default();
        if self
            .functions
            .get(&key)
            .is_some_and(|known| known.uid != uid)
        {
            self.delete_function(&key);
        }
        let (generation, declared) = (object.metadata.generation, declare(object));
        let references = declared
            .as_ref()
            .map(Declared::references)
            .unwrap_or_default();
        let is_public = |index: &Self| index.functions.get(&key).is_some_and(Function::is_public);
        let was_public = is_public(self);
        let former = match self.functions.get_mut(&key) {
            Some(known) if (known.generation, &known.declared) == (generation, &declared) => return,
            Some(known) => {
                known.generation = generation;
                std::mem::replace(&mut known.declared, declared).ok()
            }
            None => {
                self.add_function(&key, object, uid, declared);
                None
            }
        };
        if is_public(self) != was_public {
            self.send_to_all(&key);
        }
        self.track(&key, &references);
        let former = former
            .as_ref()
            .map(Declared::references)
            .unwrap_or_default();
        self.untrack(&key, former.difference(&references));
        self.resolve(&key);
    }

    fn add_function(
        &mut self,
        key: &Key,
        object: &DynamicObject,
        uid: String,
        declared: Result<Declared, Invalid>,
    ) {
        let status = Deserialize::deserialize(&object.data["status"]).unwrap_or_default();
        self.writes.add(
            Target::Function(key.clone()),
            &uid,
            Status::Function(status),
        );
        let function = Function {
            generation: object.metadata.generation,
            stable: self.unclaimed.remove(&uid),
            uid,
            declared,
            latest: Latest::Loading,
            unsaved: false,
            provers: Vec::new(),
            awaits_prover: false,
            reports: BTreeMap::new(),
            tokens: Default::default(),
            pools: Vec::new(),
        };
        self.functions.insert(key.clone(), function);
    }

    pub(super) fn delete_function(&mut self, key: &Key) {
        let Some(function) = self.functions.remove(key) else {
            return;
        };
        let references = function.declared.as_ref().map(Declared::references);
        self.untrack(key, &references.unwrap_or_default());
        self.release_provers(key, &function.provers);
        self.count_share(key);
        self.send_to_all(key);
        self.stop_pinning(key);
        // A write that is under way may yet save it, so that one cleans up.
        let writing = self.writes.remove(&Target::Function(key.clone()));
        if function.stable.is_some() && !writing {
            self.tasks.push_back(Task::Forget(function.uid));
        }
    }

    pub(super) fn resolve(&mut self, key: &Key) {
        let Some(function) = self.functions.get(key) else {
            return;
        };
        let refused = |reason, invalid: &Invalid| Latest::Refused {
            reason,
            message: invalid.to_string(),
        };
        let latest = match function.declared.as_ref().map(|it| self.look_up(it)) {
            Err(invalid) => refused("InvalidSpec", invalid),
            Ok(None) => Latest::Loading,
            Ok(Some(Err(invalid))) => refused("InvalidReference", &invalid),
            Ok(Some(Ok(revision))) => {
                let pinned = function.pin_as_before(&revision).map(Latest::Pinned);
                match self.over_quota(key, &revision).or(pinned) {
                    Some(latest) => latest,
                    None => return self.pin(key, Arc::new(revision)),
                }
            }
        };
        self.change(key, |function| function.latest = latest);
    }

    fn pin(&mut self, key: &Key, new: Arc<Revision>) {
        let mut task = None;
        self.change(key, |function| match &mut function.latest {
            Latest::Pinning { revision, .. } if revision.id == new.id => *revision = new,
            latest => {
                task = Some((key.clone(), new.clone()));
                *latest = Latest::Pinning {
                    revision: new,
                    failures: 0,
                    error: None,
                };
            }
        });
        self.pins.extend(task);
    }

    /// The revision with this id, while the function waits for its digest.
    pub(super) fn pinning(&self, key: &Key, id: &str) -> Option<&Arc<Revision>> {
        let revision = self.functions.get(key)?.pinning_revision();
        revision.filter(|it| it.id == id)
    }

    pub(super) fn pin_again(&mut self, key: &Key, id: &str) {
        if let Some(revision) = self.pinning(key, id) {
            self.pins.push_back((key.clone(), revision.clone()));
        }
    }

    pub(super) fn take_digest(
        &mut self,
        key: &Key,
        id: &str,
        digest: Result<Option<String>, String>,
    ) {
        let mut delay = None;
        self.change(key, |function| match (&mut function.latest, digest) {
            (Latest::Pinning { revision, .. }, Ok(digest)) if revision.id == id => {
                let pin = |digest: String| Arc::new(Revision::clone(revision).pinned(&digest));
                function.latest = Latest::Pinned(Pinned {
                    unpinned_id: id.into(),
                    revision: digest.map_or_else(|| revision.clone(), pin),
                });
            }
            (
                Latest::Pinning {
                    revision,
                    failures,
                    error,
                },
                Err(why),
            ) if revision.id == id => {
                (*failures, *error) = (*failures + 1, Some(why));
                delay = Some(backoff::delay(*failures, LONGEST_PIN_DELAY));
            }
            _ => {}
        });
        if let Some(delay) = delay {
            self.set_timer(delay, Timer::Pin(key.clone(), id.into()));
        }
    }

    /// Every change to a function goes through here, so that agents hear of just what differs.
    pub(super) fn change(&mut self, key: &Key, change: impl FnOnce(&mut Function)) {
        let Some(function) = self.functions.get_mut(key) else {
            return;
        };
        let (stable, latest) = (function.stable.clone(), function.latest_revision().cloned());
        let (provers, pinning) = (
            function.provers.clone(),
            function.pinning_revision().cloned(),
        );
        change(function);
        function.promote();

        let id = |revision: Option<&Arc<Revision>>| revision.map(|it| it.id.clone());
        if !function.needs_proof() || id(function.latest_revision()) != id(latest.as_ref()) {
            function.provers.clear();
        }
        let latest_changed = function.latest_revision() != latest.as_ref();
        let concerns_all = function.stable != stable || (stable.is_none() && latest_changed);
        let affected: Vec<_> = (provers.iter().chain(&function.provers))
            .filter(|node| {
                latest_changed || provers.contains(node) != function.provers.contains(node)
            })
            .cloned()
            .collect();
        let done: Vec<_> = (provers.iter().chain(&function.provers))
            .filter(|node| !function.provers.contains(node) || function.latest_fails_on(node))
            .cloned()
            .collect();

        if pinning.is_some_and(|it| self.pinning(key, &it.id).is_none()) {
            self.stop_pinning(key);
        }
        self.count_share(key);
        self.follow_tokens(key);
        if concerns_all {
            self.send_to_all(key);
            self.refresh_pools(key);
        }
        affected.iter().for_each(|node| self.send_to(node, key));
        self.release_provers(key, &done);
        self.seek_prover(key);
        self.writes.mark(Target::Function(key.clone()));
    }
}

fn declare(object: &DynamicObject) -> Result<Declared, Invalid> {
    let declared = Declared::parse(&object.metadata, &object.data["spec"])?;
    // The schema refuses it too, but reading a node's disk must not hang on that alone.
    match declared.oci_layout() {
        Some(_) => Err(Invalid::new(
            "spec.image",
            "oci:PATH works only in corelane serve",
        )),
        None => Ok(declared),
    }
}
