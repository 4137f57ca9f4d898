//! Drives the scheduler as an agent would.

mod adaptive;
mod background;
mod chains;
mod common;
mod concurrency;
mod contention;
mod deadlines;
mod driver;
mod estimates;
mod failed_starts;
mod fairness;
mod limits;
mod order;
mod overload;
mod overshoot;
mod pool;
mod pools;
mod properties;
mod revisions;
mod safety;
mod shedding;
mod slow_starts;
mod spill;
mod starts;
mod tenants;
mod world;
