//! Decides which call runs where, as a pure state machine.
//!
//! A driver (the agent, or the simulator) reports each event to a `handle_*` method of
//! [`Scheduler`], carries out what [`Scheduler::poll_action`] then yields, and calls
//! [`Scheduler::handle_timeout`] when [`Scheduler::poll_timeout`] says. Time is a [`Duration`]
//! since any origin, and must not go back. Events about ids that are gone are ignored.

mod action;
mod adaptive;
pub mod background;
mod backoff;
mod collections;
mod config;
mod estimates;
mod forecast;
mod node;
mod scheduler;
pub mod spill;
mod strategy;

use std::time::Duration;

pub use action::{Action, ChainLimit, Placement, Refusal};
pub use backoff::Backoff;
pub use config::{Config, Request, RevisionSpec, Usage};
pub use estimates::Estimates;
pub use scheduler::{Obstacle, Overview, Prospect, Scheduler, StopCause};

slotmap::new_key_type! {
    /// One revision of a function.
    pub struct RevisionId;
    pub struct CallId;
    pub struct SandboxId;
}

/// An instant or a length of time. Sums saturate, and the greatest value means never.
type Nanos = u64;

const MILLISECOND: Nanos = 1_000_000;
const SECOND: Nanos = 1000 * MILLISECOND;

fn nanos(time: Duration) -> Nanos {
    time.as_nanos().try_into().unwrap_or(Nanos::MAX)
}
