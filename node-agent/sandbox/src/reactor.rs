//! Waiting on the kernel's descriptors from async code.

use std::{fs::File, io, os::fd::OwnedFd};

use tokio::io::{Interest, unix::AsyncFd};

pub(crate) fn register(fd: impl Into<OwnedFd>, interest: Interest) -> io::Result<AsyncFd<File>> {
    // SAFETY: the file owns its descriptor, and nothing in this crate swaps it for another.
    Ok(unsafe { AsyncFd::register_with_interest(File::from(fd.into()), interest) }?)
}
