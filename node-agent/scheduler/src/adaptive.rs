//! The books that `Adaptive` keeps. Its decisions are in `scheduler::adaptive`.

pub(crate) mod backlog;
pub(crate) mod durations;
pub(crate) mod job;
pub(crate) mod profile;
pub(crate) mod seats;
pub(crate) mod share;
pub(crate) mod turns;
