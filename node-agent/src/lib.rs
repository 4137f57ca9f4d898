//! Serves function calls on one node.
//!
//! [`run`] starts a [`Node`] and its port. The node gets its configuration from
//! the operator ([`link`]) or, under `corelane serve`, from files.

mod common;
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
#[cfg(feature = "stand-ins")]
pub mod stand_in;

pub use common::limits::MAX_PAYLOAD_BYTES;
pub use ingress::Limits;
pub use ingress::access::{Access, ClusterAccessArgs, StandaloneAccessArgs};
pub use lifetime::{Settings, run};
pub use mesh::parse_peer;
pub use node::Node;
pub use providers::ProviderArgs;
pub use resources::Resources;
