//! Drives the scheduler as an agent would.

mod driver;
mod order;
mod pool;
mod properties;
mod revisions;
mod starts;
