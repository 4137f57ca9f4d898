//! Finds out which digest a revision's tag stands for.
//!
//! The operator asks the registry itself. If that fails, it delegates the lookup to a node whose
//! policy lends the node's credentials.

use std::{
    collections::{HashMap, VecDeque, hash_map::Entry},
    sync::Arc,
};

use corelane_model::Revision;
use corelane_proto::control::Digest;

use super::{
    admission::{Admission, InForce},
    agents::{Agent, Agents},
    functions::Functions,
    key::Key,
    messages::Task,
    ranges::Ranges,
};
use crate::registry::manifest::is_digest;

#[derive(Default)]
pub(super) struct Lookups {
    /// Our own, that are to stop or begin. Stopping comes first.
    to_stop: VecDeque<Key>,
    to_begin: VecDeque<(Key, String)>,
    /// By function, with the node. That answers, or goes.
    delegated: HashMap<Key, (Key, Failed)>,
    /// Those of them that have yet to be passed to their nodes.
    to_send: VecDeque<(Key, Revision)>,
    /// With no node to ask.
    undelegated: HashMap<Key, Failed>,
    /// Counted, so that a retry goes to another node.
    delegations: usize,
}

/// A lookup of our own.
struct Failed {
    revision: String,
    cause: String,
}

/// A function, the id of its revision, and that one's digest if it needs one.
type Answer = (Key, String, Result<Option<String>, String>);

impl Lookups {
    /// Does nothing, unless the revision with this id still needs its digest.
    pub(super) fn begin(&mut self, key: Key, id: String) {
        self.to_begin.push_back((key, id));
    }

    pub(super) fn stop(&mut self, key: &Key) {
        self.undelegated.remove(key);
        self.to_stop.push_back(key.clone());
    }

    /// Begins anew each lookup whose revision is admitted under other rules than before.
    pub(super) fn restart_affected(
        &mut self,
        functions: &Functions,
        former: &InForce,
        admission: &Admission,
    ) {
        for (key, function) in functions.iter() {
            if let Some(revision) = function.pinning()
                && former.admitting(revision) != admission.in_force().admitting(revision)
            {
                self.begin(key.clone(), revision.id.clone());
            }
        }
    }

    /// No registry hears of a function that no policy admits.
    pub(super) fn poll_task(
        &mut self,
        functions: &Functions,
        admission: &Admission,
        ranges: &Ranges,
    ) -> Option<Task> {
        if let Some(key) = self.to_stop.pop_front() {
            return Some(Task::StopPinning(key));
        }
        let (key, revision) = std::iter::from_fn(|| self.to_begin.pop_front())
            .find_map(|(key, id)| pinning(functions, &key, &id).map(|it| (key, it)))?;
        let mut policies = admission.in_force().admitting(revision);
        let Some(first) = policies.first_mut().map(Arc::make_mut) else {
            return Some(Task::StopPinning(key));
        };
        // A registry in the cluster's own ranges is at a private address.
        first.egress.private.extend(&**ranges.public());
        Some(Task::Pin(key, revision.clone(), policies))
    }

    /// For a lookup of ours that failed. Says whether a node has taken it over.
    pub(super) fn delegate(
        &mut self,
        key: &Key,
        id: &str,
        cause: &str,
        functions: &Functions,
        agents: &Agents,
    ) -> bool {
        let Some(revision) = pinning(functions, key, id) else {
            return false;
        };
        if (self.delegated.get(key)).is_some_and(|(_, failed)| failed.revision == id) {
            return true;
        }
        let failed = Failed {
            revision: id.to_owned(),
            cause: cause.to_owned(),
        };
        let lends = |agent: &Agent| {
            (agent.applied_policy()).is_some_and(|it| it.lends_credentials(revision))
        };
        let able: Vec<_> = agents.connected().filter(|(_, it)| lends(it)).collect();
        if able.is_empty() {
            self.undelegated.insert(key.clone(), failed);
            return false;
        }
        self.delegations += 1;
        let (node, _) = able[self.delegations % able.len()];
        (self.to_send).push_back((node.clone(), without_secrets(revision)));
        self.delegated.insert(key.clone(), (node.clone(), failed));
        true
    }

    /// For when a node has come, or has applied another policy.
    pub(super) fn retry(&mut self, functions: &Functions, agents: &Agents) {
        for (key, failed) in std::mem::take(&mut self.undelegated) {
            self.delegate(&key, &failed.revision, &failed.cause, functions, agents);
        }
    }

    /// A node, and the revision whose tag it is to look up.
    pub(super) fn poll_delegation(&mut self) -> Option<(Key, Revision)> {
        self.to_send.pop_front()
    }

    /// `None` if the node was not asked for it.
    pub(super) fn take_answer(
        &mut self,
        node: &Key,
        answer: Digest,
        functions: &Functions,
    ) -> Option<Answer> {
        let (key, (_, failed)) = match self.delegated.entry(answer.function.into()) {
            Entry::Occupied(it)
                if it.get().0 == *node && it.get().1.revision == answer.revision =>
            {
                it.remove_entry()
            }
            _ => return None,
        };
        let has_digest = pinning(functions, &key, &failed.revision)?
            .image
            .contains('@');
        let digest = match is_digest(&answer.digest) {
            true => Ok((!has_digest).then_some(answer.digest)),
            false => Err(format!("{}; on {node}: {}", failed.cause, answer.error)),
        };
        Some((key, failed.revision, digest))
    }

    /// A node's stream has ended, and with it the lookups.
    pub(super) fn abandon(&mut self, node: &Key) {
        let abandoned = self.delegated.extract_if(|_, (it, _)| it == node);
        (self.to_begin).extend(abandoned.map(|(key, (_, failed))| (key, failed.revision)));
    }
}

/// The revision with this id, while it waits for its digest.
fn pinning<'a>(functions: &'a Functions, key: &Key, id: &str) -> Option<&'a Arc<Revision>> {
    functions.get(key)?.pinning().filter(|it| it.id == id)
}

fn without_secrets(revision: &Revision) -> Revision {
    Revision {
        id: revision.id.clone(),
        namespace: revision.namespace.clone(),
        name: revision.name.clone(),
        image: revision.image.clone(),
        ..Revision::default()
    }
}
