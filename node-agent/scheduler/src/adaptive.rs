//! The books that `Adaptive` keeps. Its decisions are in `scheduler::adaptive`.

pub(crate) mod backlog;
pub(crate) mod job;
pub(crate) mod seats;
pub(crate) mod turns;
