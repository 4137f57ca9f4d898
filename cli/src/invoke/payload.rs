//! The bytes that go to the function, and those that come back.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, IsTerminal, Read, Write},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::Path,
};

use anyhow::{Context, ensure};
use corelane_agent::MAX_PAYLOAD_BYTES;
use corelane_model::format_bytes;

/// Takes text, `@FILE` or `@-`.
pub(super) fn read(data: OsString) -> anyhow::Result<Vec<u8>> {
    let Some(path) = data.as_bytes().strip_prefix(b"@") else {
        return Ok(data.into_vec());
    };
    let limit = MAX_PAYLOAD_BYTES as u64;
    let mut payload = Vec::new();
    let mut take = |source: &mut dyn Read| source.take(limit + 1).read_to_end(&mut payload);
    let (name, taken) = match Path::new(OsStr::from_bytes(path)) {
        path if path == "-" => (Path::new("stdin"), take(&mut io::stdin())),
        path => (path, File::open(path).and_then(|mut file| take(&mut file))),
    };
    let name = name.display();
    let length = taken.with_context(|| format!("cannot read {name}"))?;
    ensure!(
        length <= MAX_PAYLOAD_BYTES,
        "{name} is over the payload limit of {}",
        format_bytes(limit)
    );
    Ok(payload)
}

/// Writes a reply to stdout as it comes, or keeps it.
pub(super) struct Printer {
    kept: Option<Vec<u8>>,
    is_mid_line: bool,
    written: io::Result<()>,
}

impl Printer {
    pub(super) fn new(keeps: bool) -> Self {
        Self {
            kept: keeps.then(Vec::new),
            is_mid_line: false,
            written: Ok(()),
        }
    }

    pub(super) fn has_reader(&self) -> bool {
        self.written.is_ok()
    }

    pub(super) fn print(&mut self, part: &[u8]) {
        if let Some(kept) = &mut self.kept {
            kept.extend(part);
        } else if let (Some(&last), true) = (part.last(), self.has_reader()) {
            self.is_mid_line = last != b'\n';
            let mut stdout = io::stdout().lock();
            self.written = stdout.write_all(part).and_then(|()| stdout.flush());
        }
    }

    /// Gives what it has kept. A reader is free to leave early.
    pub(super) fn finish(mut self) -> io::Result<Vec<u8>> {
        if self.is_mid_line && io::stdout().is_terminal() {
            self.print(b"\n");
        }
        match self.written {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
            _ => Ok(self.kept.unwrap_or_default()),
        }
    }
}
