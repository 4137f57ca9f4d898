//! What the operator writes back. Its doc comments are what `kubectl explain` shows.

mod cause;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::cause::Cause;

/// What the agents really did with the Function.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FunctionStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The last revision that really started. It takes the calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// That revision's image, pinned to a digest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// The revision that the spec and its Secrets and ConfigMaps ask for now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latest_revision: Option<String>,
    /// Sandboxes that are ready, on all nodes. It may lag by a few seconds.
    #[serde(default)]
    pub warm_sandboxes: i64,
    /// Ready: the latest revision has really started. Available: some revision takes calls.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// Where the policy is in force.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FunctionPolicyStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Nodes with an agent that follow this policy.
    #[serde(default)]
    pub nodes: i64,
    /// The cores that those nodes give to functions.
    #[serde(default)]
    pub cores: i64,
    /// How many of those cores no other pod may use.
    #[serde(default)]
    pub exclusive_cores: i64,
    /// Whether the cores are shared, exclusive or mixed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub core_mode: Option<String>,
    /// Ready: its nodes have applied it. Overlap: another policy wins a node that this one selects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}
