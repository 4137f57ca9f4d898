//! Sandboxes: how they are started, what they speak, and what their cgroups should be.
//!
//! [`Sandboxes`] is the part under the node's lock. Each sandbox also has one task, its
//! [`Launch`], which starts it, watches it and removes it through a [`Runtime`].

mod borrowing;
mod cgroup_writer;
mod containerd;
mod cpu_meter;
mod cpus;
mod instance;
mod launch;
mod parents;
mod pause_meter;
pub(crate) mod protocol;
mod runtime;
mod slot;
mod table;

pub use self::runtime::{Body, Plan, Runtime, Sandbox};
pub(crate) use self::{
    cgroup_writer::{CgroupWriter, CgroupWrites},
    containerd::Containerd,
    instance::{Instance, Permissions, Presence},
    launch::{Event, Launch, Outbound, Owner},
    parents::{Parents, PossibleParents},
    slot::Slot,
    table::{CpuCounter, CpuReadings, Sandboxes},
};
