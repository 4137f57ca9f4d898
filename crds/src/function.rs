//! The Function resource. Its doc comments are what `kubectl explain` shows.

mod inputs;

use std::time::Duration;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::inputs::{EnvFrom, EnvVar, MountSpec, PullSecret};
use crate::{
    FunctionStatus, Invalid,
    fields::{Count, Image, List, Size, Span, rules},
    invalid::{ensure, parse},
};

const NESTED_MOUNTS: &str = "no mount may be at or inside the path of another";

/// What to run, and with what limits. Only the image is required.
#[derive(Clone, Debug, PartialEq, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "corelane.dev",
    version = "v1alpha1",
    kind = "Function",
    namespaced,
    status = "FunctionStatus",
    shortname = "fn",
    category = "corelane",
    doc = "A container image that Corelane calls on demand, at /fn/NAMESPACE/NAME.",
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].status"#
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].reason"#
    ),
    printcolumn(name = "Revision", type_ = "string", json_path = ".status.revision"),
    printcolumn(name = "Warm", type_ = "integer", json_path = ".status.warmSandboxes"),
    printcolumn(name = "Memory", type_ = "string", json_path = ".spec.memory"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    ),
    printcolumn(
        name = "Image",
        type_ = "string",
        json_path = ".status.image",
        priority = "1"
    )
)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a mapping")]
pub struct FunctionSpec {
    /// The image to run. A tag is pinned to its digest for each new revision,
    /// so that every node runs the same code.
    pub(crate) image: Image,
    /// How the function takes calls. HTTP is a server on the port in $PORT.
    #[serde(default)]
    pub(crate) protocol: Protocol,
    /// Replaces the image's ENTRYPOINT and CMD. $(NAME) expands as in a Pod.
    #[serde(default, skip_serializing_if = "List::is_empty")]
    pub(crate) command: List<String, 1024>,
    /// Replaces the image's CMD. $(NAME) expands as in a Pod.
    #[serde(default, skip_serializing_if = "List::is_empty")]
    pub(crate) args: List<String, 1024>,
    /// Environment variables. They take precedence over envFrom.
    #[serde(default, skip_serializing_if = "List::is_empty")]
    pub(crate) env: List<EnvVar, 1024>,
    /// Secrets and ConfigMaps whose keys all become environment variables.
    #[serde(default, skip_serializing_if = "List::is_empty")]
    pub(crate) env_from: List<EnvFrom, 64>,
    /// Secrets and ConfigMaps to show as read-only directories.
    #[serde(default, skip_serializing_if = "List::is_empty")]
    #[schemars(extend("x-kubernetes-validations" = rules(&[(
        "self.all(a, self.exists_one(b, (b.path + '/').startsWith(a.path + '/')))",
        NESTED_MOUNTS,
    )])))]
    pub(crate) mounts: List<MountSpec, 32>,
    /// Secrets with registry credentials. The first that names the image's registry is used.
    #[serde(default, skip_serializing_if = "List::is_empty")]
    pub(crate) image_pull_secrets: List<PullSecret, 32>,
    /// The memory limit of each sandbox.
    #[serde(default = "default_memory")]
    pub(crate) memory: Size<{ 4 << 20 }>,
    /// How long a call may run. Time in the queue does not count.
    #[serde(default = "default_timeout")]
    #[schemars(extend("default" = "60s"))]
    pub(crate) timeout: Span,
    /// How long a new sandbox may take to listen on its port.
    #[serde(default = "default_startup_timeout")]
    pub(crate) startup_timeout: Span,
    /// How many sandboxes each node keeps ready.
    #[serde(default = "default_min_warm")]
    pub(crate) min_warm: Count<0, 1000>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub(crate) enum Protocol {
    #[default]
    #[serde(rename = "HTTP")]
    Http,
}

impl FunctionSpec {
    /// Checks all that the schema and its CEL rules do.
    pub(crate) fn parse(value: &Value) -> Result<Self, Invalid> {
        let spec: Self = parse("spec", value)?;
        for (i, variable) in spec.env.iter().enumerate() {
            variable.check(&format!("spec.env[{i}]"))?;
        }
        for (i, source) in spec.env_from.iter().enumerate() {
            source.check(&format!("spec.envFrom[{i}]"))?;
        }
        for (i, mount) in spec.mounts.iter().enumerate() {
            let field = format!("spec.mounts[{i}]");
            mount.check(&field)?;
            let inside = spec.mounts.iter().filter(|other| mount.holds(other));
            ensure(inside.count() == 1, field, NESTED_MOUNTS)?;
        }
        Ok(spec)
    }
}

fn default_memory() -> Size<{ 4 << 20 }> {
    Size(256 << 20)
}

fn default_timeout() -> Span {
    Span(Duration::from_secs(60))
}

fn default_startup_timeout() -> Span {
    Span(Duration::from_mins(2))
}

fn default_min_warm() -> Count<0, 1000> {
    Count(0)
}
