//! Chooses the agents that try a revision, so that applying it does not start it everywhere.

use std::{collections::BTreeMap, time::Duration};

use super::{Index, Key, Timer, agents::Agent, function::Function};

/// A failure may be the node's fault, so others get a try.
const MAX_PROVERS: usize = 3;
/// Applying thousands of Functions must not swamp a node with pulls and starts.
const PROOFS_AT_ONCE: usize = 8;
/// After this, a proof no longer keeps others waiting, and another node gets a try.
const PROOF_PATIENCE: Duration = Duration::from_secs(30);

impl Index {
    pub(super) fn seek_prover(&mut self, key: &Key) {
        let Some(function) = self.functions.get_mut(key) else {
            return;
        };
        if wants_prover(key, function, &self.agents)
            && !std::mem::replace(&mut function.awaits_prover, true)
        {
            // An edit does not wait behind a mass of new Functions, which take calls meanwhile.
            match function.stable {
                Some(_) => self.unproven.push_front(key.clone()),
                None => self.unproven.push_back(key.clone()),
            }
        }
    }

    pub(super) fn assign_proofs(&mut self) {
        while let Some(key) = self.unproven.pop_front() {
            let Some(function) = self.functions.get_mut(&key) else {
                continue;
            };
            let eligible = eligible(&key, function, &self.agents);
            let with_time = eligible
                .iter()
                .filter(|(_, it)| it.proving.len() < PROOFS_AT_ONCE);
            // Best is a node that needs the revision anyway, as it has the last one warm.
            let best = with_time.min_by_key(|(node, agent)| {
                let cold = function
                    .reports
                    .get(*node)
                    .is_none_or(|it| it.warm_sandboxes == 0);
                (function.latest_fails_on(node), cold, agent.proving.len())
            });
            match best.map(|(node, _)| Key::clone(node)) {
                None if !eligible.is_empty() => return self.unproven.push_front(key),
                None => function.awaits_prover = false,
                Some(node) => {
                    function.awaits_prover = false;
                    self.ask(node, key);
                }
            }
        }
    }

    fn ask(&mut self, node: Key, function: Key) {
        if let Some(agent) = self.agents.get_mut(&node) {
            agent.proving.insert(function.clone(), self.now);
        }
        self.change(&function, |function| function.provers.push(node.clone()));
        self.set_timer(PROOF_PATIENCE, Timer::SlowProof { node, function });
    }

    pub(super) fn release_provers(&mut self, function: &Key, nodes: &[Key]) {
        for node in nodes {
            if let Some(agent) = self.agents.get_mut(node) {
                agent.proving.remove(function);
            }
        }
    }

    pub(super) fn overlook_proof(&mut self, node: &Key, function: &Key) {
        let since = self
            .agents
            .get(node)
            .and_then(|it| it.proving.get(function));
        if since.is_some_and(|since| *since + PROOF_PATIENCE <= self.now) {
            self.release_provers(function, std::slice::from_ref(node));
            self.seek_prover(function);
        }
    }
}

fn wants_prover(key: &Key, function: &Function, agents: &BTreeMap<Key, Agent>) -> bool {
    let is_at_it = |node| {
        agents
            .get(node)
            .is_some_and(|it| it.proving.contains_key(key))
    };
    let provers = &function.provers;
    function.needs_proof() && provers.len() < MAX_PROVERS && !provers.iter().any(is_at_it)
}

fn eligible<'a>(
    key: &Key,
    function: &Function,
    agents: &'a BTreeMap<Key, Agent>,
) -> Vec<(&'a Key, &'a Agent)> {
    let Some(revision) = function
        .latest_revision()
        .filter(|_| wants_prover(key, function, agents))
    else {
        return Vec::new();
    };
    let fresh = agents
        .iter()
        .filter(|(node, it)| it.is_connected() && !function.provers.contains(node))
        .filter(|(_, it)| it.policy.admits(revision));
    let (fitting, too_small): (Vec<_>, _) =
        fresh.partition(|(_, agent)| agent.report.memory_pool >= revision.memory);
    // If it fits nowhere, one node is asked all the same, to say so.
    match fitting.is_empty() && function.provers.is_empty() {
        true => too_small,
        false => fitting,
    }
}
