//! Gives each node one policy.

use std::{collections::BTreeSet, net::IpAddr};

use corelane_crds::{FunctionPolicySpec, Invalid};
use corelane_model::NodePolicy;
use kube::api::DynamicObject;
use serde::Deserialize;

use super::{
    Endpoints, Holder, Index, Key, Labels, Target, Task, admission::terms, messages::Status,
};

#[derive(Default)]
pub(super) struct Policy {
    uid: String,
    pub(super) generation: Option<i64>,
    /// The last one that was valid.
    pub(super) spec: Option<FunctionPolicySpec>,
    pub(super) invalid: Option<Invalid>,
    pub(super) resolved: NodePolicy,
}

impl Index {
    pub(super) fn set_policy(&mut self, name: Key, object: Option<&DynamicObject>) {
        let uid = object.and_then(|object| object.metadata.uid.as_ref());
        let target = Target::Policy(name.clone());
        if self
            .policies
            .get(&name)
            .is_some_and(|known| Some(&known.uid) != uid)
        {
            self.policies.remove(&name);
            self.writes.remove(&target);
        }
        if let Some((object, uid)) = object.zip(uid) {
            let policy = self.policies.entry(name).or_insert_with(|| {
                let status = Deserialize::deserialize(&object.data["status"]).unwrap_or_default();
                self.writes.add(target, uid, Status::Policy(status));
                Policy {
                    uid: uid.clone(),
                    ..Policy::default()
                }
            });
            policy.generation = object.metadata.generation;
            match FunctionPolicySpec::parse(&object.data["spec"]) {
                Ok(spec) => (policy.spec, policy.invalid) = (Some(spec), None),
                Err(invalid) => policy.invalid = Some(invalid),
            }
        }
        self.resolve_policies();
    }

    pub(super) fn set_node(&mut self, node: Key, labels: Option<Labels>) {
        match labels {
            Some(labels) if self.nodes.get(&node) == Some(&labels) => {}
            Some(labels) => {
                self.nodes.insert(node.clone(), labels);
                self.assign_policy(&node);
            }
            None => {
                self.nodes.remove(&node);
                if self.agents.contains_key(&node) {
                    self.disconnect(&node);
                    self.tasks.push_back(Task::HangUp(node));
                }
            }
        }
    }

    pub(super) fn set_service(&mut self, key: Key, cluster_ips: Option<Vec<IpAddr>>) {
        let hosts = cluster_ips.iter().flatten().map(|&ip| ip.into()).collect();
        self.ranges.set(Holder::Service, key.clone(), hosts);
        match cluster_ips {
            Some(ips) => self.cluster_ips.insert(key.clone(), ips),
            None => self.cluster_ips.remove(&key),
        };
        self.follow_service(&key);
    }

    pub(super) fn set_endpoints(&mut self, slice: Key, endpoints: Option<Endpoints>) {
        let service = endpoints.as_ref().map(|it| it.service.clone());
        let former = match endpoints {
            Some(endpoints) => self.endpoints.insert(slice, endpoints),
            None => self.endpoints.remove(&slice),
        };
        for service in service.into_iter().chain(former.map(|it| it.service)) {
            self.follow_service(&service);
        }
    }

    pub(super) fn set_node_ports(&mut self, ports: BTreeSet<u16>) {
        self.node_ports = ports;
        self.resolve_policies();
    }

    fn follow_service(&mut self, service: &str) {
        let specs = self.policies.values().flat_map(|policy| &policy.spec);
        if specs
            .flat_map(FunctionPolicySpec::services)
            .any(|it| it == service)
        {
            self.resolve_policies();
        }
    }

    pub(super) fn addresses(&self, service: &str) -> Vec<IpAddr> {
        match self.cluster_ips.get(service) {
            Some(ips) if ips.is_empty() => {
                let slices = self.endpoints.values().filter(|it| it.service == service);
                slices.flat_map(|it| it.addresses.clone()).collect()
            }
            ips => ips.cloned().unwrap_or_default(),
        }
    }

    fn resolve_policies(&mut self) {
        let mut policies = std::mem::take(&mut self.policies);
        for policy in policies.values_mut() {
            if let Some(spec) = &policy.spec {
                policy.resolved = spec.resolve(|service| self.addresses(service));
            }
        }
        self.policies = policies;
        self.mark_policies();
        for node in self.agents.keys().cloned().collect::<Vec<_>>() {
            self.assign_policy(&node);
        }
        self.refresh_roster();
    }

    pub(super) fn winner(&self, node: &str) -> Option<Key> {
        let winner = self
            .selecting(node)
            .min_by_key(|(name, spec)| spec.precedence(name));
        winner.map(|(name, _)| name.clone())
    }

    pub(super) fn assign_policy(&mut self, node: &Key) {
        let winner = self.winner(node);
        let Some(agent) = self.agents.get_mut(node) else {
            return;
        };
        let resolved = winner
            .as_ref()
            .map(|name| self.policies[name].resolved.clone());
        let mut policy = resolved.unwrap_or_default();
        policy.egress.node_ports.clone_from(&self.node_ports);
        let has_new_terms = terms(&policy) != terms(&agent.policy);
        (agent.winner, agent.policy) = (winner, policy);
        if has_new_terms {
            self.terms_changed = true;
            for function in self.function_keys() {
                self.send_to(node, &function);
            }
        }
        self.behind.insert(node.clone());
        self.mark_policies();
    }

    pub(super) fn selecting(
        &self,
        node: &str,
    ) -> impl Iterator<Item = (&Key, &FunctionPolicySpec)> {
        let labels = self.nodes.get(node);
        self.policies.iter().filter_map(move |(name, policy)| {
            let spec = policy.spec.as_ref()?;
            spec.selects(labels?).then_some((name, spec))
        })
    }

    pub(super) fn mark_policies(&mut self) {
        self.policies_changed = true;
        for name in self.policies.keys() {
            self.writes.mark(Target::Policy(name.clone()));
        }
    }
}
