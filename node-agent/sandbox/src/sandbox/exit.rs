//! How a sandbox ended.

use nix::sys::signal::Signal;

pub(super) const KILLED: u32 = 128 + Signal::SIGKILL as u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit {
    /// As a shell gives it: 128 plus the number of a fatal signal.
    pub code: u32,
    pub out_of_memory: bool,
}

impl Exit {
    pub fn is_sigkill(&self) -> bool {
        self.code == KILLED
    }
}
