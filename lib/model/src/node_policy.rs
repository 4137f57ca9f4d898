mod egress;
mod providers;

use std::{collections::BTreeSet, fmt, time::Duration};

use serde::{Deserialize, Deserializer, Serialize};

pub use self::{
    egress::{CLOSED_RANGES, EgressPolicy, Opening, Reach},
    providers::ProviderGrant,
};
use crate::{
    Revision, Strategy, WhenIdle, format_bytes,
    registry::{self, Listing, OCI},
};

/// A FunctionPolicy as one node applies it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodePolicy {
    #[serde(deserialize_with = "known_or_default")]
    pub strategy: Strategy,
    pub history_size: usize,
    pub fair_choice_window: Duration,
    /// `None` leaves it to the node.
    pub memory_pool: Option<u64>,
    pub max_calls: usize,
    pub max_bytes: u64,
    pub max_wait: Duration,
    pub egress: EgressPolicy,
    /// The namespaces whose images may run as root.
    pub allow_root: BTreeSet<String>,
    /// Those whose idle sandboxes may be throttled in place of frozen.
    pub allow_throttled: BTreeSet<String>,
    /// Those whose functions it serves. `None` is all.
    pub namespaces: Option<BTreeSet<String>>,
    /// `None` is any at a public address.
    pub registries: Option<Vec<String>>,
    pub credential_providers: Vec<ProviderGrant>,
    pub function_memory: Option<u64>,
    pub namespace_memory: Option<u64>,
    /// Of `max_calls` and of `max_bytes`.
    pub namespace_queue_percent: Option<u8>,
    pub namespace_cores_percent: Option<u8>,
    /// `None` is runc, which needs no check.
    pub runtime: Option<ContainerRuntime>,
    pub spill_over: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContainerRuntime {
    /// What containerd calls it.
    pub name: String,
    /// What runc's shim runs in runc's place.
    pub binary: Option<String>,
}

impl ContainerRuntime {
    pub const RUNC: &str = "io.containerd.runc.v2";
}

impl fmt::Display for ContainerRuntime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.binary.as_ref().unwrap_or(&self.name))
    }
}

impl NodePolicy {
    pub fn admits(&self, revision: &Revision) -> bool {
        self.refusal(revision).is_none()
    }

    pub fn serves_namespace(&self, namespace: &str) -> bool {
        let listed = self.namespaces.as_ref();
        listed.is_none_or(|listed| listed.contains(namespace))
    }

    /// Whether the idle sandboxes of `revision` are throttled, and not frozen.
    fn throttles(&self, revision: &Revision) -> bool {
        revision.when_idle == WhenIdle::Throttled
            && self.allow_throttled.contains(&revision.namespace)
    }

    /// Why its nodes may not run `revision`. It completes "the FunctionPolicy …".
    pub fn refusal(&self, revision: &Revision) -> Option<String> {
        let (namespace, image) = (&revision.namespace, &revision.image);
        if !self.serves_namespace(namespace) {
            return Some(format!("does not list {namespace} in its namespaces"));
        }
        if revision.when_idle == WhenIdle::Throttled && !self.throttles(revision) {
            return Some(format!(
                "does not list {namespace} in allowThrottled.namespaces, which whenIdle: Throttled needs"
            ));
        }
        let listing = registry::image_listing(self.registries.as_deref(), image);
        if listing == Listing::Absent && !image.starts_with(OCI) {
            let (host, path) = registry::split(image);
            let path = path.split([':', '@']).next().unwrap_or(path);
            return Some(format!("does not list {host}/{path} in its registries"));
        }
        let limits = [
            (self.function_memory, "functionMemory"),
            (self.namespace_memory, "namespaceMemory"),
        ];
        limits.into_iter().find_map(|(limit, field)| {
            let limit = format_bytes(limit.filter(|limit| revision.memory > *limit)?);
            let memory = format_bytes(revision.memory);
            Some(format!(
                "allows {limit} in limits.{field}, and the function asks for {memory}"
            ))
        })
    }
}

impl Default for NodePolicy {
    fn default() -> Self {
        Self {
            strategy: Strategy::default(),
            history_size: 10,
            fair_choice_window: Duration::from_secs(60),
            memory_pool: None,
            max_calls: 10_000,
            max_bytes: 512 << 20,
            max_wait: Duration::from_secs(300),
            egress: EgressPolicy::default(),
            allow_root: BTreeSet::new(),
            allow_throttled: BTreeSet::new(),
            namespaces: None,
            registries: None,
            credential_providers: Vec::new(),
            function_memory: None,
            namespace_memory: None,
            namespace_queue_percent: None,
            namespace_cores_percent: None,
            runtime: None,
            spill_over: true,
        }
    }
}

/// A newer operator may name a strategy that this release lacks.
fn known_or_default<'de, D: Deserializer<'de>>(from: D) -> Result<Strategy, D::Error> {
    Ok(String::deserialize(from)?.parse().unwrap_or_default())
}
