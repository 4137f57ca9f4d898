//! Functions and their revisions: which one takes calls, and what each needs before it can start.
//!
//! [`Functions`] and [`Isolation`] are under the node's lock. [`Pulls`] and [`Tokens`] wait for
//! registries and for the operator, and so are not.

mod isolation;
mod pulls;
mod revisions;
mod rollout;
mod table;
mod tokens;
pub(crate) mod warm_state;

pub(crate) use self::{
    isolation::Isolation,
    pulls::Pulls,
    table::Functions,
    tokens::{Projection, Tokens},
};
