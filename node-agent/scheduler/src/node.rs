//! What every policy works on.

pub(crate) mod cores;
pub(crate) mod pool;
pub(crate) mod queue;
