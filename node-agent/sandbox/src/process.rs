use std::{
    fs::{self, File},
    io,
    os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd},
    ptr,
};

use futures::FutureExt;
use nix::{errno::Errno, libc, sched, sys::signal::Signal, unistd::Pid};
use tokio::{
    io::{Interest, unix::AsyncFd},
    task::coop::unconstrained,
};

use crate::reactor;

/// A process held by a pidfd, so that a reused number is never signalled.
pub(crate) struct Process {
    fd: AsyncFd<File>,
    id: u32,
}

impl Process {
    pub(crate) fn open(pid: u32) -> io::Result<Self> {
        // SAFETY: the call takes no pointers.
        let fd = Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) })?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        let fd = unsafe { OwnedFd::from_raw_fd(fd as RawFd) };
        reactor::register(fd, Interest::READABLE).map(|fd| Self { fd, id: pid })
    }

    /// Only to look it up by, since another process may have it by now.
    pub(crate) fn id(&self) -> u32 {
        self.id
    }

    /// Does nothing if it has already exited.
    pub(crate) fn signal(&self, signal: Signal) {
        let _ = self.send(signal as i32);
    }

    /// Fails once its number is free for another process.
    pub(crate) fn check(&self) -> nix::Result<()> {
        self.send(0)
    }

    fn send(&self, signal: i32) -> nix::Result<()> {
        let (fd, no_info) = (self.fd.as_raw_fd(), ptr::null::<libc::siginfo_t>());
        // SAFETY: the descriptor is open, and the only pointer may be null.
        let sent = unsafe { libc::syscall(libc::SYS_pidfd_send_signal, fd, signal, no_info, 0) };
        Errno::result(sent).map(drop)
    }

    /// The first process of a PID namespace exits only after all the others.
    pub(crate) async fn exited(&self) {
        let _ = self.fd.readable().await;
    }

    /// It is true for all once `exited` has returned for any.
    pub(crate) fn has_exited(&self) -> bool {
        unconstrained(self.exited()).now_or_never().is_some()
    }
}

/// Whether any of a process's threads catches the signal, or blocks it to read it later.
pub(crate) fn handles(pid: u32, signal: Signal) -> bool {
    any_thread(pid, |status| status_handles(status, signal))
}

pub(crate) fn ignores(pid: u32, signal: Signal) -> bool {
    any_thread(pid, |status| is_in_masks(status, &["SigIgn"], signal))
}

/// The oldest of those that its main thread has.
pub(crate) fn first_child(pid: u32) -> Option<u32> {
    let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).ok()?;
    children.split_whitespace().next()?.parse().ok()
}

/// Whether any of a process's threads is on a CPU or waits for one.
pub(crate) fn is_runnable(pid: u32) -> bool {
    any_thread(pid, |status| status.contains("\nState:\tR"))
}

/// Drops any affinity inherited from containerd, which would narrow every later cpuset.
pub(crate) fn follow_cpuset(pid: u32) -> nix::Result<()> {
    let mut all = sched::CpuSet::new();
    (0..sched::CpuSet::count()).try_for_each(|cpu| all.set(cpu))?;
    sched::sched_setaffinity(Pid::from_raw(pid.cast_signed()), &all)
}

pub(crate) fn threads(pid: u32) -> impl Iterator<Item = u32> {
    numbers_in(format!("/proc/{pid}/task"))
}

/// Every process that we can see.
pub(crate) fn all() -> impl Iterator<Item = u32> {
    numbers_in("/proc".to_owned())
}

fn numbers_in(dir: String) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

fn any_thread(pid: u32, has_status: impl Fn(&str) -> bool) -> bool {
    threads(pid).any(|thread| {
        let status = fs::read(format!("/proc/{pid}/task/{thread}/status")).unwrap_or_default();
        has_status(&String::from_utf8_lossy(&status))
    })
}

fn status_handles(status: &str, signal: Signal) -> bool {
    is_in_masks(status, &["SigCgt", "SigBlk"], signal)
}

fn is_in_masks(status: &str, fields: &[&str], signal: Signal) -> bool {
    let masks = status.lines().filter_map(|line| {
        let (field, mask) = line.split_once(':')?;
        fields
            .contains(&field)
            .then(|| u64::from_str_radix(mask.trim(), 16).ok())?
    });
    masks.fold(0, |all, mask| all | mask) & 1 << (signal as i32 - 1) != 0
}

#[cfg(test)]
mod tests;
