//! Has a node pin a tag that we cannot look up, where a policy lends the node's credentials.

use std::collections::{HashMap, hash_map::Entry};

use corelane_model::Revision;
use corelane_proto::control::Digest;

use super::{Index, Key, Task, agents::Agent};
use crate::registry::manifest::is_digest;

#[derive(Default)]
pub(super) struct NodeLookups {
    /// By function, with the node. That answers, or goes.
    asked: HashMap<Key, (Key, Question)>,
    /// With no node to ask.
    unaided: HashMap<Key, Question>,
    /// Counts the questions, so that a retry goes to another node.
    turn: usize,
}

struct Question {
    revision: String,
    /// Why our own lookup failed.
    cause: String,
}

impl Index {
    pub(super) fn take_own_lookup(
        &mut self,
        key: &Key,
        id: &str,
        digest: Result<Option<String>, String>,
    ) {
        let question = digest.clone().err().map(|cause| Question {
            revision: id.to_owned(),
            cause,
        });
        if !question.is_some_and(|question| self.ask_a_node(key, question)) {
            self.take_digest(key, id, digest);
        }
    }

    /// Says whether one is at it.
    fn ask_a_node(&mut self, key: &Key, question: Question) -> bool {
        let lookups = &mut self.node_lookups;
        let revision = self.functions.get(key).and_then(|it| it.pinning_revision());
        let Some(revision) = revision.filter(|it| it.id == question.revision) else {
            return false;
        };
        if (lookups.asked.get(key)).is_some_and(|(_, it)| it.revision == revision.id) {
            return true;
        }
        let lends = |agent: &Agent| {
            let policy = agent.applied_policy.as_ref();
            agent.is_connected() && policy.is_some_and(|it| it.lends_credentials(revision))
        };
        let mut able: Vec<_> = self.agents.iter_mut().filter(|(_, it)| lends(it)).collect();
        if able.is_empty() {
            lookups.unaided.insert(key.clone(), question);
            return false;
        }
        lookups.turn += 1;
        let (node, agent) = able.swap_remove(lookups.turn % able.len());
        agent.lookups.push(without_secrets(revision));
        lookups.asked.insert(key.clone(), (node.clone(), question));
        self.behind.insert(node.clone());
        true
    }

    /// For when a node has come, or has applied another policy.
    pub(super) fn seek_lookups(&mut self) {
        for (key, question) in std::mem::take(&mut self.node_lookups.unaided) {
            self.ask_a_node(&key, question);
        }
    }

    pub(super) fn take_node_lookup(&mut self, node: &Key, answer: Digest) {
        let (key, question) = match self.node_lookups.asked.entry(answer.function.into()) {
            Entry::Occupied(it)
                if it.get().0 == *node && it.get().1.revision == answer.revision =>
            {
                let (key, (_, question)) = it.remove_entry();
                (key, question)
            }
            _ => return,
        };
        let revision = self
            .functions
            .get(&key)
            .and_then(|it| it.pinning_revision());
        let has_digest = revision.is_some_and(|it| it.image.contains('@'));
        let digest = match is_digest(&answer.digest) {
            true => Ok((!has_digest).then_some(answer.digest)),
            false => Err(format!("{}; on {node}: {}", question.cause, answer.error)),
        };
        self.take_digest(&key, &question.revision, digest);
    }

    /// For a function that no longer needs the digest that was being looked up.
    pub(super) fn stop_pinning(&mut self, key: &Key) {
        self.node_lookups.unaided.remove(key);
        self.tasks.push_back(Task::StopPinning(key.clone()));
    }

    /// Its stream has ended, and with it the lookups.
    pub(super) fn abandon_lookups(&mut self, node: &Key) {
        let abandoned = self.node_lookups.asked.extract_if(|_, (it, _)| it == node);
        for (key, (_, question)) in abandoned.collect::<Vec<_>>() {
            self.pin_again(&key, &question.revision);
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
