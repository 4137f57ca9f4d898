//! Calls that running calls make and wait for.

pub(crate) mod callers;
pub(crate) mod deadlock;
pub(crate) mod headroom;
