//! The system calls that a function may make.
//!
//! Left out are those that administer the machine, and those with a record of
//! kernel exploits that ordinary servers do without: io_uring, BPF, keyrings,
//! userfaultfd, perf events, ptrace and new namespaces.

use nix::libc;
use serde_json::{Value, json};

/// runc skips the names that an architecture lacks.
const ALLOWED: &str = include_str!("seccomp.txt");

const NEW_NAMESPACES: libc::c_int = libc::CLONE_NEWCGROUP
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWNET
    | libc::CLONE_NEWNS
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWUSER
    | libc::CLONE_NEWUTS;

pub(crate) fn profile() -> Value {
    let equal_to = |value| json!({"index": 0, "op": "SCMP_CMP_EQ", "value": value});
    let lines = ALLOWED.lines().filter(|line| !line.starts_with('#'));
    let names: Vec<_> = lines.flat_map(str::split_whitespace).collect();
    let mut rules = vec![
        json!({"names": names, "action": "SCMP_ACT_ALLOW"}),
        allow_if(
            "clone",
            json!({"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": NEW_NAMESPACES, "valueTwo": 0}),
        ),
    ];
    let families = [
        libc::AF_UNIX,
        libc::AF_INET,
        libc::AF_INET6,
        libc::AF_NETLINK,
    ];
    rules.extend(families.map(|family| allow_if("socket", equal_to(family))));
    rules.push(allow_if("socketpair", equal_to(libc::AF_UNIX)));
    // "Not implemented" makes libraries fall back, as from clone3 to clone.
    json!({"defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": libc::ENOSYS, "syscalls": rules})
}

fn allow_if(name: &str, first_argument: Value) -> Value {
    json!({"names": [name], "action": "SCMP_ACT_ALLOW", "args": [first_argument]})
}
