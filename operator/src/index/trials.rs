//! Chooses the agents that try a revision, so that applying it does not start it everywhere.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use super::{Index, Key, Timer, agents::Agent, function::Function, quota::namespace};

/// A failure may be the node's fault, so others get a try.
const MAX_PROVERS: usize = 3;
/// For each namespace on each node. It is more than an agent begins at once, so that the agent can
/// tell a bulk, and pace it.
const PROOFS_AT_ONCE: usize = 16;
/// After this, a proof no longer keeps others waiting, and another node gets a try.
const PROOF_PATIENCE: Duration = Duration::from_secs(30);

/// Functions that wait for an agent to try their latest revision.
#[derive(Default)]
pub(super) struct Unproven {
    /// Those that callers wait for. They are not rationed.
    awaited: Vec<Key>,
    by_namespace: BTreeMap<String, VecDeque<Key>>,
}

impl Index {
    pub(super) fn seek_prover(&mut self, key: &Key) {
        let Some(function) = self.functions.get_mut(key) else {
            return;
        };
        if is_awaited(function) {
            self.unproven.awaited.push(key.clone());
        } else if wants_prover(key, function, &self.agents)
            && !std::mem::replace(&mut function.awaits_prover, true)
        {
            let line = self.unproven.by_namespace.entry(namespace(key).into());
            // An edit does not wait behind a mass of new Functions, which take calls meanwhile.
            match function.stable {
                Some(_) => line.or_default().push_front(key.clone()),
                None => line.or_default().push_back(key.clone()),
            }
        }
    }

    pub(super) fn assign_proofs(&mut self) {
        while let Some(key) = self.unproven.awaited.pop() {
            self.assign_proof(&key, usize::MAX);
        }
        let lines = self.unproven.by_namespace.keys();
        for name in lines.cloned().collect::<Vec<_>>() {
            while let Some(line) = self.unproven.by_namespace.get_mut(&name) {
                let Some(key) = line.pop_front() else {
                    self.unproven.by_namespace.remove(&name);
                    break;
                };
                if !self.assign_proof(&key, PROOFS_AT_ONCE) {
                    let line = self.unproven.by_namespace.entry(name).or_default();
                    line.push_front(key);
                    break;
                }
            }
        }
    }

    /// Gives false if it must wait, as each agent that could try it has the `most` of its namespace.
    fn assign_proof(&mut self, key: &Key, most: usize) -> bool {
        let Some(function) = self.functions.get_mut(key) else {
            return true;
        };
        let eligible = eligible(key, function, &self.agents);
        let prefix = Key::from(format!("{}/", namespace(key)));
        let with_time = eligible.iter().filter(|(_, agent)| {
            let from = agent.proving.range(prefix.clone()..);
            from.take_while(|(it, _)| it.starts_with(&*prefix)).count() < most
        });
        // Best is a node that needs the revision anyway, as it has the last one warm.
        let best = with_time.min_by_key(|(node, agent)| {
            let cold = !is_warm_on(function, node);
            (function.latest_fails_on(node), cold, agent.proving.len())
        });
        let best = best.map(|(node, _)| Key::clone(node));
        if best.is_none() && !eligible.is_empty() {
            return false;
        }
        function.awaits_prover = false;
        if let Some(node) = best {
            self.ask(node, key.clone());
        }
        true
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

fn is_warm_on(function: &Function, node: &Key) -> bool {
    (function.reports.get(node)).is_some_and(|it| it.warm_sandboxes > 0)
}

/// Whether a new revision would replace one that is warm, or one that fails.
fn is_awaited(function: &Function) -> bool {
    let Some(latest) = function
        .latest_revision()
        .filter(|it| !function.is_stable(&it.id))
    else {
        return false;
    };
    function.reports.values().any(|report| {
        let failure = report.failure.as_ref();
        report.warm_sandboxes > 0 || failure.is_some_and(|it| it.revision != latest.id)
    })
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
    let is_wanted = wants_prover(key, function, agents);
    // A node that has no calls for it may leave its proof queued for long, so one that has joins in.
    let is_unhurried = |node| !is_warm_on(function, node) && !function.latest_fails_on(node);
    let wants_warm = is_awaited(function) && function.provers.iter().all(is_unhurried);
    let Some(revision) = function
        .latest_revision()
        .filter(|_| is_wanted || wants_warm)
    else {
        return Vec::new();
    };
    let fresh = agents
        .iter()
        .filter(|(node, it)| it.is_connected() && !function.provers.contains(node))
        .filter(|(node, it)| {
            it.policy.admits(revision) && (is_wanted || is_warm_on(function, node))
        });
    let (fitting, too_small): (Vec<_>, _) =
        fresh.partition(|(_, agent)| agent.report.memory_pool >= revision.memory);
    // If it fits nowhere, one node is asked all the same, to say so.
    match fitting.is_empty() && function.provers.is_empty() {
        true => too_small,
        false => fitting,
    }
}
