//! What a policy lets each namespace's functions have, and what they run under.

use corelane_model::ContainerRuntime;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::fields::{Count, HostPath, Label, List, RuntimeName, Size};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a mapping")]
pub(super) struct Limits {
    /// The most memory that a Function may ask for. One that asks for more is refused.
    pub(super) function_memory: Option<Size<{ 4 << 20 }>>,
    /// The most memory that one namespace's sandboxes may have on a node.
    pub(super) namespace_memory: Option<Size<{ 4 << 20 }>>,
    /// How much of queue.maxCalls and queue.maxBytes one namespace's calls may take.
    pub(super) namespace_queue_percent: Option<Count<1, 100>>,
    /// How much of a node's cores one namespace's calls may hold. Each gets at least one core.
    pub(super) namespace_cores_percent: Option<Count<1, 100>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a mapping with namespaces")]
pub(super) struct Namespaces {
    /// The namespaces of those functions.
    pub(super) namespaces: List<Label, 1024>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a mapping with name or binary")]
pub(super) struct Runtime {
    /// Its name in containerd, such as io.containerd.runsc.v1. The default is
    /// io.containerd.runc.v2.
    name: Option<RuntimeName>,
    /// The program on the node that io.containerd.runc.v2 runs in runc's place,
    /// such as /usr/bin/crun.
    binary: Option<HostPath>,
}

impl Runtime {
    pub(super) fn resolve(&self) -> ContainerRuntime {
        let name = self.name.as_deref().unwrap_or(ContainerRuntime::RUNC);
        ContainerRuntime {
            name: name.to_owned(),
            binary: self.binary.as_deref().map(str::to_owned),
        }
    }
}
