//! Functions that call each other, share sandboxes, limit them and start slowly.

mod chains;
#[path = "../common/mod.rs"]
mod common;
mod limits;
mod model;
mod properties;
mod sharing;
mod starts;
mod world;
