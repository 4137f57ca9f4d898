//! Serves function calls on one node.
//!
//! [`run`] starts a [`Node`] and its port. The node gets its configuration from
//! the operator ([`link`]) or, under `corelane serve`, from files.
//!
//! Each of these uses only those below it:
//!
//! - `lifetime`, `link`: start, configure and stop the node
//! - `ingress`: ports, access, uploads and each caller's dialect
//! - `calls`: one call's life
//! - `node`: the one lock, the scheduler and the dispatch of its actions
//! - `sandboxes`, `functions`, `mesh`: what those actions are carried out on
//! - `observe`: metrics, traces, logs and `explain`
//! - `common`: calls, replies, errors, headers and buffers

mod calls;
mod common;
pub mod embedded;
mod functions;
mod heap;
mod ingress;
mod lifetime;
pub mod link;
mod mesh;
mod node;
mod observe;
pub mod pod;
mod providers;
mod resources;
mod sandboxes;
#[cfg(test)]
mod tests;

pub use common::limits::MAX_PAYLOAD_BYTES;
pub use ingress::Limits;
pub use ingress::{Access, ClusterAccessArgs, StandaloneAccessArgs};
pub use lifetime::{Settings, run};
pub use mesh::parse_peer;
pub use node::Node;
pub use providers::ProviderArgs;
pub use resources::Resources;
