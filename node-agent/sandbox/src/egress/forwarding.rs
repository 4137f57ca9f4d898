//! Replies to functions arrive on the host's interfaces, which must forward them.

use std::{fs, io, path::Path};

use super::ip_versions::IpVersions;
use crate::{Result, error::Context};

const IPV4: &str = "/proc/sys/net/ipv4/conf";
const IPV6: &str = "/proc/sys/net/ipv6/conf";

/// The settings that have to change.
#[derive(Default)]
pub(super) struct Plan {
    pub(super) ipv4_uplinks: Vec<String>,
    /// IPv6 has one switch for all interfaces.
    pub(super) turns_on_ipv6: bool,
    changes: Vec<Change>,
}

struct Change {
    path: String,
    old: &'static str,
    new: &'static str,
}

impl Plan {
    /// Notes in `journal` how to undo it.
    pub(super) fn make(versions: IpVersions, journal: &Path) -> Result<Self> {
        let mut plan = Self::default();
        for name in interfaces(IPV4)? {
            // A name that cannot be quoted in a rule could not be guarded by one.
            let is_uplink = !matches!(&*name, "default" | "lo") && !name.contains(['"', '\\', '*']);
            if is_uplink && plan.change(format!("{IPV4}/{name}/forwarding"), "0", "1") {
                plan.ipv4_uplinks.push(name);
            }
        }
        let switch = format!("{IPV6}/all/forwarding");
        if versions.ipv6 && holds(&switch, "0") {
            for name in interfaces(IPV6)? {
                // Otherwise a host that forwards forgets the routes that routers told it of.
                plan.change(format!("{IPV6}/{name}/accept_ra"), "1", "2");
                // Turning the switch off again overwrites these.
                plan.change(format!("{IPV6}/{name}/forwarding"), "1", "1");
            }
            plan.turns_on_ipv6 = plan.change(switch, "0", "1");
        }
        let undo = plan.changes.iter().rev();
        let undo: String = undo.map(|it| format!("{} {}\n", it.path, it.old)).collect();
        fs::write(journal, undo).context(format_args!("write {}", journal.display()))?;
        Ok(plan)
    }

    fn change(&mut self, path: String, old: &'static str, new: &'static str) -> bool {
        let applies = holds(&path, old);
        if applies {
            self.changes.push(Change { path, old, new });
        }
        applies
    }

    pub(super) fn carry_out(&self) -> Result<()> {
        self.changes.iter().try_for_each(|it| set(&it.path, it.new))
    }
}

pub(super) fn restore(journal: &Path) -> Result<()> {
    let Ok(noted) = fs::read_to_string(journal) else {
        return Ok(());
    };
    let mut settings = noted.lines().filter_map(|line| line.split_once(' '));
    settings.try_for_each(|(path, value)| set(path, value))?;
    fs::remove_file(journal).context(format_args!("remove {}", journal.display()))
}

pub(super) fn forward_ipv4(interface: &str) -> Result<()> {
    set(&format!("{IPV4}/{interface}/forwarding"), "1")
}

/// A kernel may lack IPv6, and then there is nothing to turn off.
pub(super) fn set_ipv6(interface: &str, enabled: bool) -> Result<()> {
    let disabled = if enabled { "0" } else { "1" };
    set(&format!("{IPV6}/{interface}/disable_ipv6"), disabled)
}

pub(super) fn ipv4_interfaces() -> Result<Vec<String>> {
    interfaces(IPV4)
}

fn interfaces(settings: &str) -> Result<Vec<String>> {
    let entries = fs::read_dir(settings).context("list network interfaces")?;
    let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    Ok(names.filter(|name| name != "all").collect())
}

fn holds(path: &str, value: &str) -> bool {
    fs::read_to_string(path).is_ok_and(|found| found.trim() == value)
}

/// Passes over interfaces that have gone.
fn set(path: &str, value: &str) -> Result<()> {
    match fs::write(path, value) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result.context(format_args!("set {path}")),
    }
}
