//! Files that a command writes, standard output among them.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::Context;

pub(crate) type Sink = BufWriter<Box<dyn Write>>;

/// A `path` of `-` is standard output, whose reader is free to leave early.
pub(crate) fn write_file(
    path: &Path,
    fill: impl FnOnce(&mut Sink) -> io::Result<()>,
) -> anyhow::Result<()> {
    let mut out = Sink::new(match is_stdout(path) {
        true => Box::new(io::stdout().lock()),
        false => Box::new(File::create(path).with_context(|| cannot_write(path))?),
    });
    match fill(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.with_context(|| cannot_write(path)),
    }
}

/// Leaves the file as it was, or absent.
pub(crate) fn check_writable(path: &Path) -> anyhow::Result<()> {
    if is_stdout(path) {
        return Ok(());
    }
    let result = match File::create_new(path) {
        Ok(_) => fs::remove_file(path),
        Err(_) if path.is_file() || path.is_dir() => {
            File::options().append(true).open(path).map(drop)
        }
        // Opening a pipe or a device twice would disturb its reader.
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        Err(error) => Err(error),
    };
    result.with_context(|| cannot_write(path))
}

pub(crate) fn is_stdout(path: &Path) -> bool {
    path == "-"
}

pub(crate) fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
