//! The Function and FunctionPolicy resources, and what they resolve to on a node.

#![allow(
    clippy::duplicated_attributes,
    reason = "printer columns of one type look like duplicates"
)]

mod definitions;
mod domain;
mod fields;
mod function;
#[cfg(test)]
mod fuzz;
mod invalid;
pub mod manifests;
mod policy;
mod resolve;
mod schema;
mod source;
mod status;

pub use self::{
    definitions::definitions,
    domain::Domain,
    function::{Function, FunctionSpec, Protocol},
    invalid::Invalid,
    policy::{DEFAULT_POLICY, FunctionPolicy, FunctionPolicySpec},
    resolve::{Declared, RESTART_ANNOTATION},
    source::{Source, SourceKind, SourceRef},
    status::{Cause, FunctionPolicyStatus, FunctionStatus},
};
