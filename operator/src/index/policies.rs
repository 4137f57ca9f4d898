//! FunctionPolicies and Nodes, and which policy each node has.

mod services;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::IpAddr,
};

use corelane_crds::{FunctionPolicySpec, Invalid};
use corelane_model::NodePolicy;
use kube::api::DynamicObject;

use self::services::Services;
use super::{
    key::Key,
    messages::{Endpoints, Labels},
};

#[derive(Default)]
pub(super) struct Policies {
    by_name: BTreeMap<Key, Policy>,
    nodes: HashMap<Key, Labels>,
    services: Services,
    /// Those of the agents' Service, which are closed under any policy.
    node_ports: BTreeSet<u16>,
}

#[derive(Default)]
pub(super) struct Policy {
    uid: String,
    generation: Option<i64>,
    /// The last one that was valid.
    spec: Option<FunctionPolicySpec>,
    invalid: Option<Invalid>,
    resolved: NodePolicy,
}

impl Policies {
    pub(super) fn get(&self, name: &str) -> Option<&Policy> {
        self.by_name.get(name)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Key, &Policy)> {
        self.by_name.iter()
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = &Key> {
        self.nodes.keys()
    }

    pub(super) fn knows_node(&self, node: &str) -> bool {
        self.nodes.contains_key(node)
    }

    /// The policies that select a node, of which one wins.
    pub(super) fn selecting(
        &self,
        node: &str,
    ) -> impl Iterator<Item = (&Key, &FunctionPolicySpec)> {
        let labels = self.nodes.get(node);
        self.iter().filter_map(move |(name, policy)| {
            let spec = policy.spec.as_ref()?;
            spec.selects(labels?).then_some((name, spec))
        })
    }

    pub(super) fn winner(&self, node: &str) -> Option<&Key> {
        let winner = (self.selecting(node)).min_by_key(|(name, spec)| spec.precedence(name));
        winner.map(|(name, _)| name)
    }

    /// The winner's name, and what the node's agent is to apply.
    pub(super) fn for_node(&self, node: &str) -> (Option<Key>, NodePolicy) {
        let winner = self.winner(node);
        let resolved = winner.map(|name| self.by_name[name].resolved.clone());
        let mut policy = resolved.unwrap_or_default();
        policy.egress.node_ports.clone_from(&self.node_ports);
        (winner.cloned(), policy)
    }

    /// The Services that a policy opens, and that have no address.
    pub(super) fn unknown_services(&self, policy: &Policy) -> Vec<String> {
        let services = policy.spec.iter().flat_map(|spec| spec.services());
        let unknown = services.filter(|it| self.services.addresses(it).is_empty());
        unknown.collect()
    }

    pub(super) fn apply(&mut self, name: Key, uid: &str, object: &DynamicObject) {
        let policy = self.by_name.entry(name).or_default();
        (policy.uid, policy.generation) = (uid.to_owned(), object.metadata.generation);
        match FunctionPolicySpec::parse(&object.data["spec"]) {
            Ok(spec) => (policy.spec, policy.invalid) = (Some(spec), None),
            Err(invalid) => policy.invalid = Some(invalid),
        }
        policy.resolve(&self.services);
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.by_name.remove(name);
    }

    /// `None` is a deleted Node. Says whether they differ.
    pub(super) fn set_labels(&mut self, node: &Key, labels: Option<Labels>) -> bool {
        let differ = self.nodes.get(node) != labels.as_ref();
        match labels {
            Some(labels) => self.nodes.insert(node.clone(), labels),
            None => self.nodes.remove(node),
        };
        differ
    }

    /// Says whether a policy names the Service.
    pub(super) fn set_service(&mut self, key: Key, cluster_ips: Option<Vec<IpAddr>>) -> bool {
        self.services.set_cluster_ips(key.clone(), cluster_ips);
        self.follow_services(&[key.to_string()])
    }

    /// Says whether a policy names their Service.
    pub(super) fn set_endpoints(&mut self, slice: Key, endpoints: Option<Endpoints>) -> bool {
        let changed = self.services.set_endpoints(slice, endpoints);
        self.follow_services(&changed)
    }

    pub(super) fn set_node_ports(&mut self, ports: BTreeSet<u16>) {
        self.node_ports = ports;
    }

    fn follow_services(&mut self, changed: &[String]) -> bool {
        let mut is_named = false;
        for policy in self.by_name.values_mut() {
            let names = |spec: &FunctionPolicySpec| spec.services().any(|it| changed.contains(&it));
            if policy.spec.as_ref().is_some_and(names) {
                policy.resolve(&self.services);
                is_named = true;
            }
        }
        is_named
    }
}

impl Policy {
    pub(super) fn uid(&self) -> &str {
        &self.uid
    }

    pub(super) fn generation(&self) -> Option<i64> {
        self.generation
    }

    /// What is wrong with its latest spec.
    pub(super) fn invalid(&self) -> Option<&Invalid> {
        self.invalid.as_ref()
    }

    pub(super) fn resolved(&self) -> &NodePolicy {
        &self.resolved
    }

    fn resolve(&mut self, services: &Services) {
        if let Some(spec) = &self.spec {
            self.resolved = spec.resolve(|service| services.addresses(service));
        }
    }
}
