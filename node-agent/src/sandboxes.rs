//! The sandboxes that functions run in.

pub(crate) mod cgroup_writer;
pub(crate) mod cpu_meter;
pub(crate) mod parents;
pub(crate) mod pause_meter;
pub(crate) mod protocol;
