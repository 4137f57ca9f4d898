//! Pinned, freezable function sandboxes on containerd.
//!
//! containerd creates and deletes a sandbox. Everything in between (pinning,
//! freezing, connecting, killing) goes straight to the kernel, so a warm call
//! never waits for containerd.

mod cgroup;
mod container;
mod containerd;
mod cpuset;
mod egress;
mod error;
#[cfg(test)]
mod fuzz;
mod host;
mod ids;
mod image;
mod init;
mod launch;
mod logs;
mod mount_namespace;
mod netns;
mod oci;
mod process;
mod program;
mod providers;
mod reactor;
pub mod requirements;
mod rootfs;
mod runtime;
mod runtime_check;
mod sandbox;
mod seccomp;
mod shutdown;
mod spec;
mod starter;
mod state_dir;
mod sweep;
#[cfg(test)]
mod testing;
mod threads;
mod user;
mod writable_root;

pub use cgroup::{Cgroup, control::State, parent::CgroupParent};
pub use containerd::private::PrivateContainerd;
pub use cpuset::{CpuSet, ParseCpuSetError};
pub use error::{Error, Result};
pub use image::{Image, ImageRequest};
pub use logs::{Log, Stream};
pub use providers::{CredentialProviders, ProviderPaths};
pub use runtime::{Options, Runtime};
pub use sandbox::{Exec, ExecOutput, Exit, Sandbox, TerminalSize};
pub use spec::Spec;
