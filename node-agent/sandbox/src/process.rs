use std::{
    fs::File,
    io,
    os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd},
    ptr,
};

use nix::{errno::Errno, libc, sys::signal::Signal};
use tokio::io::{Interest, unix::AsyncFd};

use crate::reactor;

/// A process held by a pidfd, so that a reused number is never signalled.
pub(crate) struct Process(AsyncFd<File>);

impl Process {
    pub(crate) fn open(pid: u32) -> io::Result<Self> {
        // SAFETY: the call takes no pointers.
        let fd = Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) })?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        let fd = unsafe { OwnedFd::from_raw_fd(fd as RawFd) };
        reactor::register(fd, Interest::READABLE).map(Self)
    }

    /// Does nothing if it has already exited.
    pub(crate) fn signal(&self, signal: Signal) {
        let (fd, no_info) = (self.0.as_raw_fd(), ptr::null::<libc::siginfo_t>());
        // SAFETY: the descriptor is open, and the only pointer may be null.
        unsafe { libc::syscall(libc::SYS_pidfd_send_signal, fd, signal as i32, no_info, 0) };
    }

    /// The first process of a PID namespace exits only after all the others.
    pub(crate) async fn exited(&self) {
        let _ = self.0.readable().await;
    }
}
