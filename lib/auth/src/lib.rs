//! Checks tokens and rights against Kubernetes, and sets up TLS.
//!
//! The agent, the operator and the CLI share it.

mod api;
mod decisions;
mod dial;
pub mod files;
#[cfg(test)]
mod fuzz;
pub mod jwt;
mod limiter;
mod listening;
mod refusal;
mod right;
pub mod tls;
mod tokens;

pub use self::{
    decisions::{Credential, Decisions},
    dial::{Dialer, Stream},
    limiter::{Exhausted, KeyedLimiter, Permit},
    listening::{accept, everywhere},
    refusal::Refusal,
    right::Right,
    tokens::Tokens,
};

/// What callers' tokens are issued for.
pub const AUDIENCE: &str = "corelane";
