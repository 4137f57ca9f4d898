//! What an agent says that it really did.

use serde::{Deserialize, Serialize};

use crate::reason::Reason;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeReport {
    pub strategy: String,
    pub cpus: Vec<u32>,
    /// Whether the kubelet keeps other pods off `cpus`.
    pub exclusive: bool,
    pub memory_pool: u64,
    /// Why it refuses the policy's runtime, and so starts no function.
    pub runtime_problem: Option<String>,
    /// Why its firewall still follows an earlier policy.
    pub egress_problem: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FunctionReport {
    /// The id of the revision that takes calls.
    pub serving: Option<String>,
    /// Whether `serving` has really started on this node.
    pub started: bool,
    pub warm_sandboxes: u32,
    pub failure: Option<Failure>,
}

impl FunctionReport {
    /// Whether the node has done anything with the function. Most have not, with most.
    pub fn is_active(&self) -> bool {
        self.started || self.warm_sandboxes > 0 || self.failure.is_some()
    }
}

/// Why a revision did not start.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub revision: String,
    pub reason: Reason,
    /// Ends with the last log lines. The agent masks secrets' values in it.
    pub message: String,
}
