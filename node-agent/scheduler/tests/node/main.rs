//! Drives the scheduler as an agent would.

mod adaptive;
mod crowding;
mod driver;
mod order;
mod pool;
mod properties;
mod revisions;
mod safety;
mod starts;
mod world;
