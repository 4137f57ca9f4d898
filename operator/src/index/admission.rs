//! Which functions the policies in force let their nodes run.

use std::{collections::BTreeMap, sync::Arc};

use corelane_model::{NodePolicy, Revision};

use super::{agents::Agents, key::Key, policies::Policies};

#[derive(Default)]
pub(super) struct Admission {
    in_force: InForce,
    staleness: Staleness,
}

/// The rules of each policy that an agent follows. `None` names the built-in defaults.
#[derive(Default, PartialEq)]
pub(super) struct InForce(BTreeMap<Option<Key>, Arc<NodePolicy>>);

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Staleness {
    #[default]
    Current,
    /// The rules in force may differ.
    PoliciesChanged,
    /// Some agent has come under other rules, even if all in all they are the same.
    AgentChanged,
}

impl Admission {
    pub(super) fn in_force(&self) -> &InForce {
        &self.in_force
    }

    pub(super) fn note_policies_changed(&mut self) {
        self.staleness = self.staleness.max(Staleness::PoliciesChanged);
    }

    /// Follows a change of one agent's policy, and says whether that admits other functions.
    pub(super) fn note_assignment(&mut self, former: &NodePolicy, policy: &NodePolicy) -> bool {
        let differ = rules(former) != rules(policy);
        if differ {
            self.staleness = Staleness::AgentChanged;
        }
        differ
    }

    /// Gives what was in force before, if rules or those who follow them have changed.
    pub(super) fn review(&mut self, policies: &Policies, agents: &Agents) -> Option<InForce> {
        let staleness = std::mem::take(&mut self.staleness);
        if staleness == Staleness::Current {
            return None;
        }
        let former = std::mem::replace(&mut self.in_force, InForce::find(policies, agents));
        (staleness == Staleness::AgentChanged || former != self.in_force).then_some(former)
    }
}

impl InForce {
    fn find(policies: &Policies, agents: &Agents) -> Self {
        let mut in_force = BTreeMap::new();
        for (_, agent) in agents.iter() {
            let entry = in_force.entry(agent.policy_name().cloned());
            entry.or_insert_with(|| rules(agent.policy()).into());
        }
        // With no agent, it is not known which policy counts. That matters only if one has rules.
        let open = NodePolicy::default();
        if in_force.is_empty() && policies.iter().all(|(_, it)| rules(it.resolved()) == open) {
            in_force.insert(None, open.into());
        }
        Self(in_force)
    }

    pub(super) fn admitting(&self, revision: &Revision) -> Vec<Arc<NodePolicy>> {
        let admitting = self.0.values().filter(|policy| policy.admits(revision));
        let mut admitting: Vec<_> = admitting.cloned().collect();
        admitting.dedup();
        admitting
    }

    /// Why each policy refuses it, or `None` if one admits it.
    pub(super) fn refusals(&self, revision: &Revision) -> Option<Vec<String>> {
        let refusals = self.0.iter().map(|(name, policy)| {
            let (name, refusal) = (name.as_deref(), policy.refusal(revision)?);
            let name = name.unwrap_or_default();
            Some(format!("the FunctionPolicy {name} {refusal}"))
        });
        refusals.collect()
    }
}

/// The part of a policy that decides what is admitted, and whom the operator may ask about it.
fn rules(policy: &NodePolicy) -> NodePolicy {
    let mut rules = NodePolicy {
        namespaces: policy.namespaces.clone(),
        allow_throttled: policy.allow_throttled.clone(),
        registries: policy.registries.clone(),
        function_memory: policy.function_memory,
        namespace_memory: policy.namespace_memory,
        ..NodePolicy::default()
    };
    rules.egress.private.clone_from(&policy.egress.private);
    rules
}
