//! The plain types that all of Corelane speaks in, and how they are read from text. Nothing here
//! needs a Kubernetes library.

pub mod backoff;
mod execve;
mod hash;
pub mod names;
mod node_policy;
mod reason;
pub mod registry;
mod report;
mod revision;
mod strategy;
pub mod text;
mod token;
pub mod units;
pub mod yaml;

pub use self::{
    execve::check_execve,
    hash::{route_hash, sha256, stable_hash},
    node_policy::{
        CLOSED_RANGES, ContainerRuntime, EgressPolicy, NodePolicy, Opening, ProviderGrant, Reach,
    },
    reason::Reason,
    report::{Failure, FunctionReport, NodeReport},
    revision::{
        Action, Mount, PORT, Protocol, RegistryAuth, Revision, Rollout, WhenIdle, short_hash,
    },
    strategy::{CoreUse, Order, Strategy, UnknownStrategy},
    token::{Token, TokenMount, TokenRequest},
    units::{UnitError, format_bytes, format_duration, parse_bytes, parse_duration},
};
