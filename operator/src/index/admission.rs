//! Which functions the policies in force let their nodes run.

use std::{collections::BTreeMap, sync::Arc};

use corelane_model::{NodePolicy, Revision};

use super::{Index, Key, Task, writes::Verdict};

/// The terms of each policy that an agent follows. `None` names the built-in defaults.
pub(super) type InForce = BTreeMap<Option<Key>, Arc<NodePolicy>>;

impl Index {
    /// Catches up with any change of terms, or of who follows them.
    pub(super) fn review_admission(&mut self) {
        if !std::mem::take(&mut self.policies_changed) {
            return;
        }
        let in_force = self.find_in_force();
        let former = std::mem::replace(&mut self.in_force, in_force);
        if !std::mem::take(&mut self.terms_changed) && former == self.in_force {
            return;
        }
        for key in self.function_keys() {
            let function = &self.functions[&key];
            if let Some(revision) = function.pinning_revision()
                && permit(&former, revision) != permit(&self.in_force, revision)
            {
                self.pins.push_back((key.clone(), revision.clone()));
            }
            let policy = |node: &Key| self.agents.get(node).map(|agent| &agent.policy);
            let may_prove = |node: &Key| {
                let found = policy(node).zip(function.latest_revision());
                found.is_some_and(|(policy, latest)| policy.admits(latest))
            };
            let (mut provers, mut unserved) = (function.provers.clone(), Vec::new());
            provers.retain(may_prove);
            let is_unserved = |node: &&Key| policy(node).is_some_and(|it| !function.is_served(it));
            unserved.extend(function.reports.keys().filter(is_unserved).cloned());
            self.change(&key, |function| {
                function.provers = provers;
                function.reports.retain(|node, _| !unserved.contains(node));
            });
        }
    }

    fn find_in_force(&self) -> InForce {
        let mut in_force = InForce::new();
        for agent in self.agents.values() {
            let entry = in_force.entry(agent.winner.clone());
            entry.or_insert_with(|| terms(&agent.policy).into());
        }
        // With no agent, it is not known which policy counts. That matters only if one has terms.
        let open = NodePolicy::default();
        if in_force.is_empty() && self.policies.values().all(|it| terms(&it.resolved) == open) {
            in_force.insert(None, open.into());
        }
        in_force
    }

    /// No registry hears of a function that no policy admits.
    pub(super) fn next_pin(&mut self) -> Option<Task> {
        loop {
            let (key, revision) = self.pins.pop_front()?;
            if self.pinning(&key, &revision.id).is_some() {
                let mut permit = permit(&self.in_force, &revision);
                // A registry in the cluster's own ranges is at a private address.
                if let Some(policy) = permit.first_mut().map(Arc::make_mut) {
                    policy.egress.private.extend(&*self.ranges.public);
                }
                return Some(match permit.is_empty() {
                    true => Task::StopPinning(key),
                    false => Task::Pin(key, revision, permit),
                });
            }
        }
    }

    /// `None` if some policy admits it.
    pub(super) fn refusal(&self, revision: &Revision) -> Option<Verdict> {
        let reasons = self.in_force.iter().map(|(name, policy)| {
            let name = name.as_deref().unwrap_or_default();
            Some(format!(
                "the FunctionPolicy {name} {}",
                policy.refusal(revision)?
            ))
        });
        Some(match &reasons.collect::<Option<Vec<_>>>()?[..] {
            [] => Verdict::no("NoAgents", "no agent is connected"),
            reasons => Verdict::no("NotAllowed", reasons.join("; ")),
        })
    }
}

/// The part of a policy that decides what is admitted, and whom the operator may ask about it.
pub(super) fn terms(policy: &NodePolicy) -> NodePolicy {
    let mut terms = NodePolicy {
        namespaces: policy.namespaces.clone(),
        allow_throttled: policy.allow_throttled.clone(),
        registries: policy.registries.clone(),
        function_memory: policy.function_memory,
        namespace_memory: policy.namespace_memory,
        ..NodePolicy::default()
    };
    terms.egress.private.clone_from(&policy.egress.private);
    terms
}

fn permit(in_force: &InForce, revision: &Revision) -> Vec<Arc<NodePolicy>> {
    let admitting = in_force.values().filter(|policy| policy.admits(revision));
    let mut permit: Vec<_> = admitting.cloned().collect();
    permit.dedup();
    permit
}
