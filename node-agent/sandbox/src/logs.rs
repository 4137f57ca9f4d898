//! A function's stdout and stderr, as a bounded flow of bounded lines.

#[cfg(test)]
mod fuzz;
mod route;
mod sink;

use std::{collections::VecDeque, io, path::Path, time::Duration};

use nix::{sys::stat::Mode, unistd::mkfifo};
use parking_lot::{Mutex, MutexGuard};
use tokio::{net::unix::pipe, time::Instant};

use self::route::Route;
pub use self::sink::{Log, Stream};

/// Longer lines are split.
const MAX_LINE_BYTES: usize = 16 << 10;
const BYTES_PER_SECOND: f64 = (256 << 10) as f64;
const BURST_BYTES: f64 = (4 << 20) as f64;
/// Charged for each line, since the agent adds about this much to it.
const LINE_OVERHEAD: usize = 128;
const KEPT_LINES: usize = 10;
const KEPT_LINE_BYTES: usize = 512;

/// One sandbox's log.
pub(crate) struct Logs {
    /// For each stream.
    routes: [Mutex<Route>; 2],
    state: Mutex<LogState>,
}

struct LogState {
    budget: f64,
    refilled: Instant,
    dropped: u64,
    last_lines: VecDeque<String>,
}

impl Logs {
    pub(crate) fn new(log: Log) -> Self {
        let state = Mutex::new(LogState {
            budget: BURST_BYTES,
            refilled: Instant::now(),
            dropped: 0,
            last_lines: VecDeque::new(),
        });
        let routes = [log.clone(), log].map(|log| Mutex::new(Route::new(log)));
        Self { routes, state }
    }

    /// Takes hold of the pipes of the sandbox's first process, which [`Self::switch`] needs.
    pub(crate) fn attach(&self, pid: u32) -> io::Result<()> {
        for stream in [Stream::Stdout, Stream::Stderr] {
            self.route(stream).writer = Some(route::open_writer(pid, stream)?);
        }
        Ok(())
    }

    /// The pipes cannot end while we hold them.
    pub(crate) fn detach(&self) {
        for route in &self.routes {
            route.lock().writer = None;
        }
    }

    pub(crate) fn switch(&self, log: &Log, is_hurried: bool) {
        for route in &self.routes {
            route.lock().switch(log.clone(), is_hurried);
        }
    }

    fn route(&self, stream: Stream) -> MutexGuard<'_, Route> {
        self.routes[stream as usize].lock()
    }

    fn emit(&self, stream: Stream, line: &str) {
        let log = self.route(stream).current.clone();
        log(stream, line);
    }

    pub(crate) fn last_lines(&self) -> Vec<String> {
        self.state.lock().last_lines.iter().cloned().collect()
    }

    /// Adds a line of our own.
    pub(crate) fn notice(&self, text: &str) {
        self.line(Stream::Stderr, format!("corelane: {text}").as_bytes());
    }

    /// Reads until the function's end closes.
    pub(crate) async fn drain(&self, stream: Stream, pipe: pipe::Receiver) {
        let mut lines = LineSplitter::default();
        while pipe.readable().await.is_ok() {
            match self.read_some(stream, &pipe, &mut lines) {
                Ok(0) => break,
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => break,
                // Even lines that we drop must not take the agent's core.
                _ if self.state.lock().dropped > 0 => {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
                _ => tokio::task::yield_now().await,
            }
        }
        lines.finish(|line| self.line(stream, line));
        self.report_dropped();
    }

    /// Not async, so that an idle sandbox holds no buffer.
    fn read_some(
        &self,
        stream: Stream,
        pipe: &pipe::Receiver,
        lines: &mut LineSplitter,
    ) -> io::Result<usize> {
        let mut buffer = [0; MAX_LINE_BYTES];
        let length = pipe.try_read(&mut buffer)?;
        self.refill(Instant::now());
        self.receive(stream, &buffer[..length], lines);
        Ok(length)
    }

    fn receive(&self, stream: Stream, mut bytes: &[u8], lines: &mut LineSplitter) {
        loop {
            let (own, after_fence) = self.route(stream).split(bytes);
            lines.push(own, |line| self.line(stream, line));
            let Some(rest) = after_fence else {
                return;
            };
            std::mem::take(lines).finish(|line| self.line(stream, line));
            self.route(stream).pass_fence();
            bytes = rest;
        }
    }

    fn refill(&self, now: Instant) {
        let mut state = self.state.lock();
        let earned = (now - state.refilled).as_secs_f64() * BYTES_PER_SECOND;
        state.budget = BURST_BYTES.min(state.budget + earned);
        state.refilled = now;
    }

    fn line(&self, stream: Stream, line: &[u8]) {
        let cost = (line.len() + LINE_OVERHEAD) as f64;
        let mut state = self.state.lock();
        // After a drop, wait for room for any line, or a flood is mostly notices.
        let reserve = if state.dropped > 0 { MAX_LINE_BYTES } else { 0 };
        if state.budget < cost + reserve as f64 {
            state.dropped += 1;
            return;
        }
        state.budget -= cost;
        let line = String::from_utf8_lossy(line);
        if state.last_lines.len() == KEPT_LINES {
            state.last_lines.pop_front();
        }
        let kept = &line[..line.floor_char_boundary(KEPT_LINE_BYTES)];
        state.last_lines.push_back(kept.to_owned());
        drop(state);
        self.report_dropped();
        self.emit(stream, &line);
    }

    fn report_dropped(&self) {
        let dropped = std::mem::take(&mut self.state.lock().dropped);
        if dropped > 0 {
            let notice = format!("corelane: dropped {dropped} lines over the log rate limit");
            self.emit(Stream::Stderr, &notice);
        }
    }
}

/// Makes the named pipe that the shim will write to.
pub(crate) fn make_pipe(path: &Path) -> io::Result<pipe::Receiver> {
    mkfifo(path, Mode::S_IRUSR | Mode::S_IWUSR)?;
    pipe::OpenOptions::new().open_receiver(path)
}

#[derive(Default)]
struct LineSplitter {
    partial: Vec<u8>,
}

impl LineSplitter {
    fn push(&mut self, bytes: &[u8], mut emit: impl FnMut(&[u8])) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let ended = piece.strip_suffix(b"\n");
            self.partial.extend_from_slice(ended.unwrap_or(piece));
            while self.partial.len() > MAX_LINE_BYTES {
                let is_continuation = |at: &usize| self.partial[*at] & 0xc0 == 0x80;
                let mut cuts = (MAX_LINE_BYTES - 3..=MAX_LINE_BYTES).rev();
                let cut = cuts
                    .find(|at| !is_continuation(at))
                    .unwrap_or(MAX_LINE_BYTES);
                emit(&self.partial[..cut]);
                self.partial.drain(..cut);
            }
            if ended.is_some() {
                emit(self.partial.strip_suffix(b"\r").unwrap_or(&self.partial));
                self.partial.clear();
            }
        }
        self.partial.shrink_to(256);
    }

    fn finish(self, emit: impl FnOnce(&[u8])) {
        if !self.partial.is_empty() {
            emit(&self.partial);
        }
    }
}

#[cfg(test)]
mod tests;
