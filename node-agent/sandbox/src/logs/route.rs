//! Which of a sandbox's successive logs each byte of its output belongs to.
//!
//! Output reaches us through containerd's shim, at times after the next call has begun. So we
//! write a fence into the function's own pipe between calls, and switch when it comes through.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Write},
    os::unix::fs::{FileTypeExt, OpenOptionsExt},
};

use nix::libc;

use super::sink::{Log, Stream};

/// UTF-8 never uses this byte.
const FENCE: u8 = 0xff;
/// In a hurry, a stream that has been silent for so many calls goes without a fence.
const SILENT_CALLS: u32 = 64;
/// Bounds our memory while the shim is stuck.
const MAX_FENCES: usize = 256;

pub(super) struct Route {
    pub(super) current: Log,
    /// One for each fence that is on its way.
    later: VecDeque<Log>,
    /// The function's end of the pipe.
    pub(super) writer: Option<File>,
    silent_calls: u32,
}

impl Route {
    pub(super) fn new(log: Log) -> Self {
        Self {
            current: log,
            later: VecDeque::new(),
            writer: None,
            silent_calls: 0,
        }
    }

    /// Sends all that the function writes from now on to `log`.
    pub(super) fn switch(&mut self, log: Log, is_hurried: bool) {
        self.silent_calls = self.silent_calls.saturating_add(1);
        let goes_without = is_hurried && self.silent_calls > SILENT_CALLS;
        let fence = |mut writer: &File| writer.write_all(&[FENCE]).is_ok();
        if !goes_without && self.later.len() < MAX_FENCES && self.writer.as_ref().is_some_and(fence)
        {
            self.later.push_back(log);
        } else {
            *self.later.back_mut().unwrap_or(&mut self.current) = log;
        }
    }

    /// Splits what has arrived into the current log's part, and what follows a fence.
    pub(super) fn split<'a>(&mut self, bytes: &'a [u8]) -> (&'a [u8], Option<&'a [u8]>) {
        let awaited = if self.later.is_empty() { &[] } else { bytes };
        let (own, rest) = match awaited.iter().position(|&byte| byte == FENCE) {
            Some(at) => (&bytes[..at], Some(&bytes[at + 1..])),
            None => (bytes, None),
        };
        if !own.is_empty() {
            self.silent_calls = 0;
        }
        (own, rest)
    }

    pub(super) fn pass_fence(&mut self) {
        if let Some(next) = self.later.pop_front() {
            self.current = next;
        }
    }
}

/// For a process that has yet to run any of the image's code.
pub(super) fn open_writer(pid: u32, stream: Stream) -> io::Result<File> {
    let descriptor = match stream {
        Stream::Stdout => libc::STDOUT_FILENO,
        Stream::Stderr => libc::STDERR_FILENO,
    };
    let mut options = File::options();
    options.write(true).custom_flags(libc::O_NONBLOCK);
    let writer = options.open(format!("/proc/{pid}/fd/{descriptor}"))?;
    if !writer.metadata()?.file_type().is_fifo() {
        return Err(io::Error::other(format!("its {stream} is not a pipe")));
    }
    Ok(writer)
}
