//! The FunctionPolicy resource. Its doc comments are what `kubectl explain` shows.

mod egress;
mod providers;
mod tenants;
#[cfg(test)]
mod tests;

use std::{cmp::Reverse, collections::BTreeMap, net::IpAddr, sync::LazyLock};

use corelane_model::{NodePolicy, Strategy};
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::{
    egress::Egress,
    providers::Grant,
    tenants::{Limits, Namespaces, Runtime},
};
use crate::{
    FunctionPolicyStatus, Invalid,
    fields::{Count, Label, LabelKey, LabelValue, List, Registry, Size, Span, rules},
    invalid::{ensure, parse},
    schema::{check_shape, spec_schema},
};

static SCHEMA: LazyLock<Value> = LazyLock::new(spec_schema::<FunctionPolicy>);

/// The policy that the operator creates, and that gives way to every other.
pub const DEFAULT_POLICY: &str = "default";

const MAX_LABELS: usize = 32;

/// How the selected nodes schedule calls. Every field has a default.
#[derive(Clone, Debug, PartialEq, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "corelane.dev",
    version = "v1alpha1",
    kind = "FunctionPolicy",
    status = "FunctionPolicyStatus",
    shortname = "fnpolicy",
    category = "corelane",
    doc = "How a set of nodes schedules function calls.",
    printcolumn(name = "Strategy", type_ = "string", json_path = ".spec.strategy"),
    printcolumn(name = "Nodes", type_ = "integer", json_path = ".status.nodes"),
    printcolumn(name = "Cores", type_ = "integer", json_path = ".status.cores"),
    printcolumn(name = "Mode", type_ = "string", json_path = ".status.coreMode"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].status"#
    ),
    printcolumn(
        name = "Overlap",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Overlap")].status"#
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(
    default,
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "a mapping"
)]
pub struct FunctionPolicySpec {
    /// Labels that a node must have. Where several policies select a node, the one with the
    /// most labels wins, then any over the one named default, then the first by name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "selector_schema")]
    node_selector: BTreeMap<LabelKey, LabelValue>,
    /// The order in which queued calls get a core.
    #[schemars(schema_with = "strategy_schema")]
    strategy: Strategy,
    /// How many of a function's last calls make up its expected running time.
    history_size: Count<1, 10_000>,
    /// How far back the FC strategy counts a function's calls.
    #[schemars(extend("default" = "60s"))]
    fair_choice_window: Span,
    /// The most memory that a node's sandboxes may have in all. What the agent's
    /// pod has to spare is both the default and the ceiling.
    #[serde(skip_serializing_if = "Option::is_none")]
    memory_pool: Option<Size<{ 4 << 20 }>>,
    /// Limits on calls that wait for a core. Past them, calls are refused.
    queue: Queue,
    /// Where functions may connect, besides the internet and the cluster's DNS.
    #[serde(skip_serializing_if = "Egress::is_empty")]
    egress: Egress,
    /// Where an image that asks for root gets it, with a writable file system but still no
    /// capabilities. Elsewhere it runs as user 65534.
    #[serde(skip_serializing_if = "Option::is_none")]
    allow_root: Option<Namespaces>,
    /// Where a function may have whenIdle: Throttled. Each of its idle sandboxes may then use 1%
    /// of a core, on top of its namespace's share.
    #[serde(skip_serializing_if = "Option::is_none")]
    allow_throttled: Option<Namespaces>,
    /// The namespaces whose functions these nodes serve. Left out, they serve all.
    #[serde(skip_serializing_if = "Option::is_none")]
    namespaces: Option<List<Label, 1024>>,
    /// Where images may come from, such as ghcr.io/acme or *.example.com:5000. Left out, or
    /// with the entry *, any registry at a public address will do. One at a private address
    /// must be listed by its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    registries: Option<List<Registry, 128>>,
    /// The images that nodes may pull with the kubelet's credential providers, and for whom.
    /// By default there are none.
    #[serde(skip_serializing_if = "List::is_empty")]
    credential_providers: List<Grant, 128>,
    /// What each function and each namespace may take. By default there are no such limits.
    #[serde(skip_serializing_if = "Option::is_none")]
    limits: Option<Limits>,
    /// A containerd runtime other than runc. Each node checks that pinning and pausing hold
    /// under it, and starts no function if they do not.
    #[serde(skip_serializing_if = "Option::is_none")]
    runtime: Option<Runtime>,
    /// Whether a call that has not started may move to a freer node.
    spill_over: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(
    default,
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "a mapping"
)]
struct Queue {
    /// How many calls may wait on a node.
    max_calls: Count<1, 10_000_000>,
    /// How large their payloads may be in all.
    max_bytes: Size<1024>,
    /// How long a call may wait.
    max_wait: Span,
}

impl FunctionPolicySpec {
    /// Checks all that the schema and its CEL rules do.
    pub fn parse(value: &Value) -> Result<Self, Invalid> {
        let spec: Self = parse("spec", value)?;
        check_shape("spec", value, &SCHEMA)?;
        let too_many = format!("must have at most {MAX_LABELS} labels");
        ensure(
            spec.node_selector.len() <= MAX_LABELS,
            "spec.nodeSelector",
            &too_many,
        )?;
        spec.egress.check()?;
        Ok(spec)
    }

    pub fn selects(&self, labels: &BTreeMap<String, String>) -> bool {
        let mut wanted = self.node_selector.iter();
        wanted.all(|(key, value)| labels.get(&key.0) == Some(&value.0))
    }

    /// Of the policies that select a node, the least wins.
    pub fn precedence<'a>(&self, name: &'a str) -> impl Ord + use<'a> {
        (
            Reverse(self.node_selector.len()),
            name == DEFAULT_POLICY,
            name,
        )
    }

    /// The Services in `egress.allow`, each as `namespace/name`.
    pub fn services(&self) -> impl Iterator<Item = String> {
        self.egress.services()
    }

    /// `addresses` looks up one of [`Self::services`].
    pub fn resolve(&self, addresses: impl Fn(&str) -> Vec<IpAddr>) -> NodePolicy {
        let limits = self.limits.clone().unwrap_or_default();
        let percent = |share: Option<Count<1, 100>>| u8::try_from(share?.0).ok();
        let listed = |list: Option<&Namespaces>| list.map(|it| it.namespaces.strings());
        NodePolicy {
            strategy: self.strategy,
            history_size: self.history_size.0,
            fair_choice_window: self.fair_choice_window.0,
            memory_pool: self.memory_pool.map(|size| size.0),
            max_calls: self.queue.max_calls.0,
            max_bytes: self.queue.max_bytes.0,
            max_wait: self.queue.max_wait.0,
            egress: self.egress.resolve(addresses),
            allow_root: listed(self.allow_root.as_ref()).unwrap_or_default(),
            allow_throttled: listed(self.allow_throttled.as_ref()).unwrap_or_default(),
            namespaces: self.namespaces.as_ref().map(List::strings),
            registries: self.registries.as_ref().map(List::strings),
            credential_providers: self
                .credential_providers
                .iter()
                .map(Grant::resolve)
                .collect(),
            function_memory: limits.function_memory.map(|size| size.0),
            namespace_memory: limits.namespace_memory.map(|size| size.0),
            namespace_queue_percent: percent(limits.namespace_queue_percent),
            namespace_cores_percent: percent(limits.namespace_cores_percent),
            runtime: self.runtime.as_ref().map(Runtime::resolve),
            spill_over: self.spill_over,
        }
    }
}

impl Default for FunctionPolicySpec {
    fn default() -> Self {
        let policy = NodePolicy::default();
        Self {
            node_selector: BTreeMap::new(),
            strategy: policy.strategy,
            history_size: Count(policy.history_size),
            fair_choice_window: Span(policy.fair_choice_window),
            memory_pool: None,
            queue: Queue::default(),
            egress: Egress::default(),
            allow_root: None,
            allow_throttled: None,
            namespaces: None,
            registries: None,
            credential_providers: List::default(),
            limits: None,
            runtime: None,
            spill_over: policy.spill_over,
        }
    }
}

impl Default for Queue {
    fn default() -> Self {
        let policy = NodePolicy::default();
        Self {
            max_calls: Count(policy.max_calls),
            max_bytes: Size(policy.max_bytes),
            max_wait: Span(policy.max_wait),
        }
    }
}

fn strategy_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "string", "enum": Strategy::ALL})
}

fn selector_schema(generator: &mut SchemaGenerator) -> Schema {
    let (rule, hint) = LabelKey::rule("key");
    json_schema!({
        "type": "object",
        "maxProperties": MAX_LABELS,
        "additionalProperties": generator.subschema_for::<LabelValue>(),
        "x-kubernetes-validations": rules(&[(&format!("self.all(key, {rule})"), hint)]),
    })
}
