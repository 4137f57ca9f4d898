//! Whether `corelane serve` would work on this machine.

use std::{fs, path::PathBuf};

use corelane_sandbox::{CpuSet, requirements};
use nix::unistd::Uid;
use serde_json::Value;

use super::{Check, Findings, certificates};
use crate::exit::Exit;

const OLDEST_KERNEL: (u32, u32) = (5, 6);
const OLDEST_CONTAINERD: (u32, u32) = (1, 6);
const CPU_MANAGER_STATE: &str = "/var/lib/kubelet/cpu_manager_state";

#[derive(clap::Args)]
#[command(next_help_heading = "For this machine, as `serve` takes them")]
pub(super) struct Machine {
    /// Check this containerd, and not the programs for a private one
    #[arg(long, value_name = "SOCKET")]
    containerd_socket: Option<PathBuf>,
    /// Check this certificate
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

impl Machine {
    pub(super) fn refuse(&self) -> anyhow::Result<()> {
        let advice = "--containerd-socket and --tls-cert are for checking this machine, \
                      and not a cluster or an address";
        match (&self.containerd_socket, &self.tls_cert) {
            (None, None) => Ok(()),
            _ => Err(Exit::Usage.because(advice)),
        }
    }

    pub(super) async fn check(&self, findings: &mut Findings) {
        match Uid::effective().is_root() {
            true => findings.ok(Check::User, "root"),
            false => findings.fault(Check::User, "`serve` needs root", "Run both with sudo."),
        };
        let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        check_version(Check::Kernel, "Linux", &kernel, OLDEST_KERNEL, findings);
        self.check_containerd(findings).await;
        check_cgroups(findings);
        check_cpu_manager(findings);
        match requirements::egress() {
            Ok(()) => findings.ok(Check::Egress, "ip and nft are installed"),
            Err(error) => findings.warn(Check::Egress, error, "Install it if you use --egress."),
        };
        match self.tls_cert.as_ref().zip(self.tls_key.as_ref()) {
            Some((certificate, key)) => certificates::check_files(certificate, key, findings),
            None => drop(findings.ok(Check::Certificates, "none is needed on loopback")),
        }
    }

    async fn check_containerd(&self, findings: &mut Findings) {
        let (version, fix) = match &self.containerd_socket {
            Some(socket) => (
                requirements::containerd_at(socket).await,
                "Start containerd, or correct the path. Without one, `serve` starts its own.",
            ),
            None => (
                requirements::private_containerd(),
                "Install the packages containerd and runc.",
            ),
        };
        let check = Check::Containerd;
        match version {
            Ok(version) => {
                check_version(check, "containerd", &version, OLDEST_CONTAINERD, findings)
            }
            Err(error) => drop(findings.fault(check, error, fix)),
        }
    }
}

fn check_version(check: Check, name: &str, text: &str, oldest: (u32, u32), to: &mut Findings) {
    let found = format!("{name} {}", text.trim());
    let fix = format!("Use {name} {}.{} or later.", oldest.0, oldest.1);
    let mut numbers = text
        .trim_start_matches('v')
        .split(|it: char| !it.is_ascii_digit());
    let mut number = || numbers.next()?.parse::<u32>().ok();
    match number().zip(number()) {
        Some(version) if version >= oldest => to.ok(check, found),
        Some(_) => to.fault(check, format!("{found} is too old"), &fix),
        None => to.warn(check, format!("cannot tell the version of {found}"), &fix),
    };
}

fn check_cgroups(findings: &mut Findings) {
    let requirements::Cgroups {
        version,
        missing,
        is_read_only,
    } = requirements::cgroups();
    if !missing.is_empty() {
        let problem = format!("cgroup {version} lacks {}", missing.join(", "));
        let fix = "Turn them on in the kernel's command line, as with cgroup_enable=memory, and \
                   mount them under /sys/fs/cgroup.";
        findings.fault(Check::Cgroups, problem, fix);
    } else if is_read_only {
        let fix = "Mount it writable. A container must be privileged for that.";
        findings.fault(Check::Cgroups, "/sys/fs/cgroup is read-only", fix);
    } else {
        let found = format!("cgroup {version}, with every controller that sandboxes use");
        findings.ok(Check::Cgroups, found);
    }
}

fn check_cpu_manager(findings: &mut Findings) {
    let state = fs::read(CPU_MANAGER_STATE).unwrap_or_default();
    let state: Value = serde_json::from_slice(&state).unwrap_or_default();
    if state["policyName"] == "static" {
        let problem = "a kubelet here grants cores to pods, and `serve` would run on them too";
        let fix = "Install the chart in place of `serve`, or give it reserved CPUs in --cores.";
        findings.warn(Check::CpuManager, problem, fix);
    } else if let Ok(cpus) = CpuSet::allowed() {
        let found = format!("no kubelet grants cores here, and functions get CPUs {cpus}");
        findings.ok(Check::CpuManager, found);
    }
}
