mod egress;
mod providers;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, fmt, time::Duration};

use corelane_scheduler::{Config, Strategy};
use serde::{Deserialize, Serialize};

pub use self::{
    egress::{CLOSED_RANGES, EgressPolicy, Opening, Reach},
    providers::ProviderGrant,
};
use crate::{
    Revision, WhenIdle,
    fields::OCI,
    format_bytes,
    registry::{self, Listing},
};

/// A FunctionPolicy as one node applies it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodePolicy {
    #[serde(serialize_with = "strategy_name::serialize")]
    #[serde(deserialize_with = "strategy_name::or_default")]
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
        let config = Config::default();
        Self {
            strategy: config.strategy,
            history_size: config.history_size,
            fair_choice_window: config.fair_choice_window,
            memory_pool: None,
            max_calls: config.max_calls,
            max_bytes: config.max_bytes,
            max_wait: config.max_wait,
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

/// Takes the exact name only, as the API server does.
pub(crate) mod strategy_name {
    use corelane_scheduler::Strategy;
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub(crate) fn all() -> Vec<String> {
        Strategy::ALL.iter().map(Strategy::to_string).collect()
    }

    pub(crate) fn serialize<S: Serializer>(value: &Strategy, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(value)
    }

    /// For messages, in which a newer release may name a strategy that we lack.
    pub(crate) fn or_default<'de, D: Deserializer<'de>>(from: D) -> Result<Strategy, D::Error> {
        Ok(String::deserialize(from)?.parse().unwrap_or_default())
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Strategy, D::Error> {
        let name = String::deserialize(from)?;
        let known = Strategy::ALL.iter().find(|it| it.to_string() == name);
        known.copied().ok_or_else(|| {
            let allowed = all().join(", ");
            D::Error::custom(format!("{name:?} is not a strategy: use one of {allowed}"))
        })
    }
}
