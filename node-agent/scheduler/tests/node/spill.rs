//! Spill-over between a few nodes, on virtual time.

mod choices;
mod failures;
mod properties;
