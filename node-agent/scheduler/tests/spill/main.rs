//! Spill-over between a few nodes, on virtual time.

mod choices;
mod properties;
mod troubles;
mod world;
