//! The locked-down OCI runtime spec.

use std::path::Path;

use corelane_model::check_execve;
use serde_json::{Value, json};

use crate::{
    Error, Result, Spec, cgroup::Version, host::Host, image::config::ImageConfig, init, seccomp,
    user::User,
};

const MAX_PROCESSES: u32 = 1024;
/// That of a container that requests a tenth of a CPU.
const SHARES_BESIDE_AGENT: u32 = 100;
/// The files of `/etc` that are written for each sandbox.
pub(crate) const HOSTS: &str = "hosts";
pub(crate) const RESOLV_CONF: &str = "resolv.conf";

const GUNICORN_OPTIONS: &str = "GUNICORN_CMD_ARGS";

const MASKED: &str = "/proc/acpi /proc/asound /proc/interrupts /proc/kcore /proc/keys \
    /proc/latency_stats /proc/sched_debug /proc/scsi /proc/timer_list /proc/timer_stats \
    /sys/devices/virtual/powercap /sys/firmware";
const READ_ONLY: &str = "/proc/bus /proc/fs /proc/irq /proc/sys /proc/sysrq-trigger";

pub(crate) struct OciSpec<'a> {
    pub(crate) id: &'a str,
    pub(crate) spec: &'a Spec,
    pub(crate) image: &'a ImageConfig,
    pub(crate) user: &'a User,
    pub(crate) cgroups_path: &'a str,
    /// Holds `HOSTS` and `RESOLV_CONF`.
    pub(crate) dir: &'a Path,
    pub(crate) init: &'a Path,
    pub(crate) host: Host,
}

impl OciSpec<'_> {
    pub(crate) fn to_json(&self) -> Result<Value> {
        let mut namespaces = vec!["pid", "ipc", "uts", "mount", "network"];
        if self.host.cgroups == Version::V2 {
            namespaces.push("cgroup");
        }
        let namespaces: Vec<_> = namespaces
            .iter()
            .map(|kind| json!({"type": kind}))
            .collect();
        Ok(json!({
            "ociVersion": "1.0.2",
            "hostname": self.id,
            "root": {"path": "rootfs", "readonly": *self.user != User::ROOT},
            "process": self.process()?,
            "mounts": self.mounts(),
            "linux": {
                "namespaces": namespaces,
                "cgroupsPath": self.cgroups_path,
                "resources": self.resources(),
                "sysctl": {"net.ipv4.ip_unprivileged_port_start": "0"},
                "seccomp": seccomp::profile(),
                "maskedPaths": words(MASKED),
                "readonlyPaths": words(READ_ONLY),
            },
        }))
    }

    fn process(&self) -> Result<Value> {
        let mut env = self.image.environment(self.spec);
        env.entry("HOSTNAME").or_insert(self.id);
        // runc finds any other user's home in the image.
        if *self.user == User::NOBODY {
            env.entry("HOME").or_insert("/tmp");
        }
        // gunicorn takes a freeze for a hang, and kills its worker. Later options still win.
        let own = env.get(GUNICORN_OPTIONS).copied().unwrap_or_default();
        let gunicorn = format!("--timeout=0 {own}");
        env.insert(GUNICORN_OPTIONS, gunicorn.trim_end());
        let mut args = self.image.command_line(self.spec)?;
        // Only here are the image's own and the protocol's known.
        let variables = env.iter().map(|(name, value)| (*name, *value));
        check_execve(args.iter().map(String::as_str), variables).map_err(Error::Invalid)?;
        args.insert(0, init::PATH.to_owned());
        let env: Vec<_> = env
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        let limit = |kind, value| json!({"type": kind, "soft": value, "hard": value});
        Ok(json!({
            "args": args,
            "env": env,
            "cwd": self.image.working_dir(),
            "user": {"uid": self.user.uid, "gid": self.user.gid, "additionalGids": self.user.groups},
            "capabilities": {
                "bounding": [], "effective": [], "permitted": [], "inheritable": [], "ambient": [],
            },
            "noNewPrivileges": true,
            // Otherwise it inherits the runtime's, and the node kills other pods first.
            "oomScoreAdj": 1000,
            "rlimits": [limit("RLIMIT_NOFILE", self.host.max_open_files), limit("RLIMIT_CORE", 0)],
        }))
    }

    fn resources(&self) -> Value {
        let mut memory = json!({"limit": self.spec.memory});
        if self.host.can_limit_swap {
            // This counts memory and swap together.
            memory["swap"] = json!(self.spec.memory);
        } else {
            memory["swappiness"] = json!(0);
        }
        let mut cpu = json!({"cpus": self.spec.cpus.to_string()});
        if self.host.in_pod {
            // A busy function must not keep the agent from serving the other cores.
            cpu["shares"] = json!(SHARES_BESIDE_AGENT);
        }
        json!({
            "memory": memory,
            "cpu": cpu,
            "pids": {"limit": MAX_PROCESSES},
            // runc adds null, zero, random and the like.
            "devices": [{"allow": false, "access": "rwm"}],
        })
    }

    fn mounts(&self) -> Vec<Value> {
        // Files count as the sandbox's memory, so these fill up before it is killed.
        let scratch =
            |divisor| format!("nosuid nodev mode=1777 size={}", self.spec.memory / divisor);
        let mut mounts = vec![
            mount("/proc", "proc", "nosuid nodev noexec"),
            mount("/dev", "tmpfs", "nosuid noexec mode=755 size=64k"),
            mount(
                "/dev/pts",
                "devpts",
                "nosuid noexec newinstance ptmxmode=0666 mode=0620 max=64",
            ),
            mount("/dev/shm", "tmpfs", &scratch(4)),
            mount("/sys", "sysfs", "nosuid nodev noexec ro"),
            // Language runtimes size their heaps and thread pools from it.
            mount("/sys/fs/cgroup", "cgroup", "nosuid nodev noexec ro"),
            mount("/tmp", "tmpfs", &scratch(2)),
        ];
        // Parents go first, or they would hide their children.
        let mut paths: Vec<_> = self.spec.mounts.iter().map(|mount| &mount.path).collect();
        paths.sort_by_key(|path| Path::new(*path));
        mounts.extend(
            paths
                .iter()
                .map(|path| mount(path, "tmpfs", "nosuid nodev noexec mode=755")),
        );
        let etc = |name| bind(&format!("/etc/{name}"), &self.dir.join(name), "bind ro");
        mounts.extend([HOSTS, RESOLV_CONF].map(etc));
        // In a pod the state directory is below /run, which many hosts mount with noexec.
        mounts.push(bind(init::PATH, self.init, "bind ro exec nosuid nodev"));
        mounts
    }
}

fn bind(path: &str, source: &Path, options: &str) -> Value {
    let source = source.to_string_lossy();
    json!({"destination": path, "type": "bind", "source": source, "options": words(options)})
}

fn mount(path: &str, kind: &str, options: &str) -> Value {
    json!({"destination": path, "type": kind, "source": kind, "options": words(options)})
}

fn words(text: &str) -> Vec<&str> {
    text.split_whitespace().collect()
}
