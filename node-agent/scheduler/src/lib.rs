//! Decides which call runs where, as a pure state machine.
//!
//! A driver (the agent, or the simulator) reports each event to a `handle_*` method of
//! [`Scheduler`], carries out what [`Scheduler::poll_action`] then yields, and calls
//! [`Scheduler::handle_timeout`] when [`Scheduler::poll_timeout`] says. Time is a [`Duration`]
//! since any origin, and must not go back. Events about ids that are gone are ignored.
//!
//! Inside, `node` holds the one queue, pool and ledger of cores, and the limits that bind every
//! strategy. A `policy` decides which call gets a core. `scheduler` takes each event to the two.

mod action;
pub mod background;
mod collections;
mod config;
mod estimates;
mod forecast;
mod ids;
mod insight;
mod node;
mod policy;
mod scheduler;
pub mod spill;
mod time;

pub use action::{Action, ChainLimit, Placement, Refusal};
pub use config::{Config, Request, RevisionSpec, Usage};
pub use estimates::Estimates;
use ids::TenantId;
pub use ids::{CallKey, RevisionId, SandboxId};
pub use insight::{Obstacle, Overview, Prospect, StopCause};
pub use scheduler::Scheduler;
use time::{MILLISECOND, Nanos, SECOND, nanos};
