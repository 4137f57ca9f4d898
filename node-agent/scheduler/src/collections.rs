//! Small collections keyed by ids, which allocate nothing once warm.

pub(crate) mod changed;
pub(crate) mod list;
pub(crate) mod timers;
