//! Drives the scheduler as an agent would.

mod adaptive;
mod background;
mod chains;
mod concurrency;
mod contention;
mod deadlines;
mod estimates;
mod failed_starts;
mod fairness;
mod limits;
mod model;
mod order;
mod overload;
mod overshoot;
mod pool;
mod properties;
mod revisions;
mod safety;
mod shedding;
mod slow_starts;
mod spill;
mod starts;
mod tenants;
