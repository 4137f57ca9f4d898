//! Has a node pin a tag that we cannot look up, where a policy lends the node's credentials.

use std::collections::{BTreeSet, HashMap};

use corelane_crds::Revision;
use corelane_proto::control::Digest;

use super::{Index, Key, agents::Agent};
use crate::registry::proof::is_digest;

#[derive(Default)]
pub(super) struct NodeLookups {
    /// By function: the node, and the id of the revision. A node answers, or goes.
    asked: HashMap<Key, (Key, String)>,
    /// Functions whose last lookup failed, with no node to ask.
    unaided: BTreeSet<Key>,
    /// Counts the questions, so that a retry goes to another node.
    turn: usize,
}

impl Index {
    pub(super) fn take_own_lookup(
        &mut self,
        key: &Key,
        id: &str,
        digest: Result<Option<String>, String>,
    ) {
        if digest.is_err() && self.ask_a_node(key) {
            return;
        }
        self.take_digest(key, id, digest);
    }

    /// Says whether one is at it.
    fn ask_a_node(&mut self, key: &Key) -> bool {
        let lookups = &mut self.node_lookups;
        lookups.unaided.remove(key);
        let Some(revision) = self.functions.get(key).and_then(|it| it.pinning_revision()) else {
            return false;
        };
        if (lookups.asked.get(key)).is_some_and(|(_, id)| *id == revision.id) {
            return true;
        }
        let lends = |agent: &Agent| {
            let policy = agent.applied_policy.as_ref();
            agent.is_connected() && policy.is_some_and(|it| it.lends_credentials(revision))
        };
        let mut able: Vec<_> = self.agents.iter_mut().filter(|(_, it)| lends(it)).collect();
        if able.is_empty() {
            lookups.unaided.insert(key.clone());
            return false;
        }
        lookups.turn += 1;
        let (node, agent) = able.swap_remove(lookups.turn % able.len());
        agent.lookups.push(without_secrets(revision));
        (lookups.asked).insert(key.clone(), (node.clone(), revision.id.clone()));
        self.behind.insert(node.clone());
        true
    }

    /// For when a node has come, or has applied another policy.
    pub(super) fn seek_lookups(&mut self) {
        for key in std::mem::take(&mut self.node_lookups.unaided) {
            self.ask_a_node(&key);
        }
    }

    pub(super) fn take_node_lookup(&mut self, node: &Key, answer: Digest) {
        let (key, question) = (Key::from(answer.function), (node.clone(), answer.revision));
        if self.node_lookups.asked.get(&key) != Some(&question) {
            return;
        }
        self.node_lookups.asked.remove(&key);
        let digest = match is_digest(&answer.digest) {
            true => Ok(Some(answer.digest)),
            false => Err(format!("{node} cannot look the tag up: {}", answer.error)),
        };
        self.take_digest(&key, &question.1, digest);
    }

    /// Its stream has ended, and with it the lookups.
    pub(super) fn abandon_lookups(&mut self, node: &Key) {
        let abandoned = self.node_lookups.asked.extract_if(|_, (it, _)| it == node);
        for (key, (_, id)) in abandoned.collect::<Vec<_>>() {
            self.pin_again(&key, &id);
        }
    }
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
