//! The outside programs that we run.

use std::{
    env,
    ffi::OsString,
    io::Write,
    path::PathBuf,
    process::{Command, Stdio},
};

use crate::{Error, Result, error::Context};

pub(crate) const CONTAINERD: Program = Program::new("containerd", "containerd");
pub(crate) const SHIM: Program = Program::new("containerd-shim-runc-v2", "containerd");
pub(crate) const RUNC: Program = Program::new("runc", "runc");
pub(crate) const IP: Program = Program::new("ip", "iproute2");
pub(crate) const NFT: Program = Program::new("nft", "nftables");

pub(crate) struct Program {
    name: &'static str,
    package: &'static str,
}

impl Program {
    const fn new(name: &'static str, package: &'static str) -> Self {
        Self { name, package }
    }

    pub(crate) fn find(&self) -> Result<PathBuf> {
        env::split_paths(&search_path())
            .map(|dir| dir.join(self.name))
            .find(|path| path.is_file())
            .ok_or(Error::MissingProgram {
                program: self.name,
                package: self.package,
            })
    }

    /// Runs it to its end with `input` on stdin. This blocks.
    pub(crate) fn run(&self, args: &[&str], input: &str) -> Result<()> {
        let action = format!("run {}", self.name);
        let mut child = Command::new(self.find()?)
            .args(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .context(&action)?;
        if let Some(mut stdin) = child.stdin.take() {
            // If it stops reading early, its own message says why.
            let _ = stdin.write_all(input.as_bytes());
        }
        let output = child.wait_with_output().context(action)?;
        if output.status.success() {
            return Ok(());
        }
        Err(Error::Program {
            program: self.name,
            output: String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        })
    }
}

/// `PATH`, and the system directories that a user's own often lacks.
pub(crate) fn search_path() -> OsString {
    let mut path = env::var_os("PATH").unwrap_or_else(|| "/usr/bin".into());
    path.push(":/usr/local/sbin:/usr/sbin:/sbin");
    path
}
