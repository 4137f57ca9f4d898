//! Replies to functions arrive on the host's interfaces, which must forward them.

use std::{fs, io, path::Path};

use crate::{Result, error::Context};

const SETTINGS: &str = "/proc/sys/net/ipv4/conf";

/// Finds the interfaces that do not forward yet, and notes them in `journal`.
pub(super) fn plan(journal: &Path) -> Result<Vec<String>> {
    let mut interfaces = Vec::new();
    for entry in fs::read_dir(SETTINGS)
        .context("list network interfaces")?
        .flatten()
    {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_off = fs::read(entry.path().join("forwarding")).is_ok_and(|value| value == b"0\n");
        // A name that cannot be quoted in a rule could not be guarded by one.
        if is_off && !matches!(&*name, "all" | "default" | "lo") && !name.contains(['"', '\\', '*'])
        {
            interfaces.push(name);
        }
    }
    fs::write(journal, interfaces.join("\n"))
        .context(format_args!("write {}", journal.display()))?;
    Ok(interfaces)
}

pub(super) fn restore(journal: &Path) -> Result<()> {
    let Ok(noted) = fs::read_to_string(journal) else {
        return Ok(());
    };
    set(&Vec::from_iter(noted.lines()), false)?;
    fs::remove_file(journal).context(format_args!("remove {}", journal.display()))
}

/// Passes over interfaces that have gone.
pub(super) fn set(interfaces: &[impl AsRef<str>], forward: bool) -> Result<()> {
    for name in interfaces.iter().map(AsRef::as_ref) {
        let value = if forward { "1" } else { "0" };
        match fs::write(format!("{SETTINGS}/{name}/forwarding"), value) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            result => result.context(format_args!("set forwarding on {name}"))?,
        }
    }
    Ok(())
}
