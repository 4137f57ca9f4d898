//! The Function resource. Its doc comments are what `kubectl explain` shows.

mod identity;
mod inputs;

use std::{sync::LazyLock, time::Duration};

use corelane_model::WhenIdle;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::{EnumString, VariantNames};

pub(crate) use self::inputs::{EnvFrom, EnvVar, KeyRef, MountSpec, PullSecret};
use crate::{
    FunctionStatus, Invalid,
    fields::{Count, Image, List, Name, Size, Span, UrlPath, rules},
    invalid::{ensure, parse},
    schema::{check_shape, spec_schema},
};

static SCHEMA: LazyLock<Value> = LazyLock::new(spec_schema::<Function>);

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
    /// How the function takes calls. HTTP is a server on the port in $PORT, Lambda a
    /// client of the Lambda Runtime API, and OpenWhisk an action runtime.
    #[serde(default)]
    pub(crate) protocol: Protocol,
    /// What an OpenWhisk runtime runs. Other protocols ignore it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) open_whisk: Option<OpenWhisk>,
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
    /// Secrets, ConfigMaps and ServiceAccount tokens to show as read-only directories.
    #[serde(default, skip_serializing_if = "List::is_empty")]
    #[schemars(extend("x-kubernetes-validations" = rules(&[(
        "self.all(a, self.exists_one(b, (b.path + '/').startsWith(a.path + '/')))",
        NESTED_MOUNTS,
    )])))]
    pub(crate) mounts: List<MountSpec, 32>,
    /// Secrets with registry credentials. The first that names the image's registry is used.
    #[serde(default, skip_serializing_if = "List::is_empty")]
    pub(crate) image_pull_secrets: List<PullSecret, 32>,
    /// Who the function is, in its tokens and when it calls other namespaces. The default
    /// is the ServiceAccount named default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) service_account_name: Option<Name>,
    /// The memory limit of each sandbox.
    #[serde(default = "default_memory")]
    pub(crate) memory: Size<{ 4 << 20 }>,
    /// How long a call may run. Time spent queued or paused does not count.
    #[serde(default = "default_timeout")]
    #[schemars(extend("default" = "60s"))]
    pub(crate) timeout: Span,
    /// A new HTTP sandbox gets calls once a GET of this path answers with a status from 200 to
    /// 399. Left out, it gets them once it listens. Other protocols ignore it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) readiness_path: Option<UrlPath>,
    /// How long a new sandbox may take to become ready.
    #[serde(default = "default_startup_timeout")]
    pub(crate) startup_timeout: Span,
    /// How many sandboxes each node keeps ready.
    #[serde(default = "default_min_warm")]
    pub(crate) min_warm: Count<0, 1000>,
    /// The most sandboxes on each node, which also holds minWarm down. Left out, only memory
    /// limits them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) max_sandboxes: Option<Count<1, 100_000>>,
    /// How long a sandbox beyond minWarm may stay idle. Left out, it stays while memory allows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) idle_timeout: Option<Span>,
    /// How many calls one sandbox may serve at once, under the strategies Adaptive and Shared.
    /// A Lambda function always serves one.
    #[serde(default = "default_concurrency")]
    pub(crate) concurrency: Count<1, 1000>,
    /// What becomes of a sandbox between calls. A Throttled one keeps 1% of a core for its
    /// background threads, and needs its namespace in the FunctionPolicy's allowThrottled.
    #[serde(default)]
    pub(crate) when_idle: WhenIdle,
    /// Whether the Adaptive strategy may freeze a running call, to let shorter ones pass.
    #[serde(default = "default_pausable")]
    pub(crate) pausable: bool,
    /// Who may call it. Authenticated needs a credential with the right to invoke this
    /// Function. Public is for anybody who reaches the port.
    #[serde(default)]
    pub(crate) access: Access,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Deserialize,
    Serialize,
    JsonSchema,
    EnumString,
    VariantNames,
)]
// As the command line spells them.
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Protocol {
    #[default]
    #[serde(rename = "HTTP")]
    Http,
    Lambda,
    OpenWhisk,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub(crate) enum Access {
    #[default]
    Authenticated,
    Public,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a mapping")]
pub(crate) struct OpenWhisk {
    /// The action's entry point. The default is main.
    pub(crate) main: Option<String>,
    /// The key of a ConfigMap that holds the action's source, zip or binary.
    /// Leave it out if the image has the code.
    pub(crate) code: Option<KeyRef>,
}

impl FunctionSpec {
    pub(crate) fn service_account(&self) -> &str {
        self.service_account_name.as_deref().unwrap_or("default")
    }

    pub(crate) fn action_code(&self) -> Option<&KeyRef> {
        let action = self.open_whisk.as_ref();
        action
            .filter(|_| self.protocol == Protocol::OpenWhisk)?
            .code
            .as_ref()
    }

    /// Lambda's Runtime API hands a sandbox one invocation at a time.
    pub(crate) fn calls_at_once(&self) -> usize {
        match self.protocol {
            Protocol::Lambda => 1,
            Protocol::Http | Protocol::OpenWhisk => self.concurrency.0,
        }
    }

    /// Checks all that the schema and its CEL rules do.
    pub(crate) fn parse(value: &Value) -> Result<Self, Invalid> {
        let spec: Self = parse("spec", value)?;
        check_shape("spec", value, &SCHEMA)?;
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

fn default_pausable() -> bool {
    true
}

fn default_min_warm() -> Count<0, 1000> {
    Count(0)
}

fn default_concurrency() -> Count<1, 1000> {
    Count(1)
}
