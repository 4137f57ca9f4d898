use std::{
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::Duration,
};

use corelane_model::sha256;

use super::{Cgroup, PREFIX, Version, subdirectories};
use crate::{Result, error::Context};

/// Where sandboxes' cgroups go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CgroupParent {
    /// A cgroup of our own, which is removed at shutdown.
    Private,
    /// The agent's pod, by its path within the hierarchy.
    Pod(PathBuf),
}

/// The cgroup that holds every sandbox, and the driver that manages it.
#[derive(Clone)]
pub(crate) struct Parent {
    pub(crate) cgroup: Cgroup,
    pub(crate) driver: Driver,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Driver {
    /// runc makes the directories, and we remove the parent.
    Private,
    Cgroupfs,
    Systemd,
}

impl Parent {
    pub(crate) fn new(parent: CgroupParent, state_dir: &Path) -> Self {
        match parent {
            CgroupParent::Private => {
                let hash = sha256(state_dir.as_os_str().as_bytes());
                Self {
                    cgroup: Cgroup::new(format!("/{PREFIX}-{}", &hash[..12])),
                    driver: Driver::Private,
                }
            }
            CgroupParent::Pod(path) => Self {
                driver: match path.extension() {
                    Some(kind) if kind == "slice" => Driver::Systemd,
                    _ => Driver::Cgroupfs,
                },
                cgroup: Cgroup::new(path),
            },
        }
    }

    /// A sandbox's cgroup, and how the OCI spec must ask for it.
    pub(crate) fn child(&self, id: &str) -> (Cgroup, String) {
        if self.driver == Driver::Systemd {
            // runc joins the last two parts with a dash to name the scope.
            let in_spec = format!("{}:{}", self.cgroup.name(), id.replacen('-', ":", 1));
            return (Cgroup(self.cgroup.0.join(format!("{id}.scope"))), in_spec);
        }
        let path = self.cgroup.0.join(id);
        let in_spec = path.display().to_string();
        (Cgroup(path), in_spec)
    }

    /// On cgroup v1 a new cpuset is empty, and only runc fills those above a sandbox's.
    pub(crate) fn fill_cpuset(&self) -> io::Result<()> {
        if self.driver != Driver::Private || Version::of_host() != Version::V1 {
            return Ok(());
        }
        let (ours, root) = (self.cgroup.dir("cpuset"), Cgroup::new("/").dir("cpuset"));
        fs::create_dir_all(&ours)?;
        let copy = |file| fs::write(ours.join(file), fs::read(root.join(file))?);
        ["cpuset.cpus", "cpuset.mems"]
            .into_iter()
            .try_for_each(copy)
    }

    pub(crate) fn kill_sandboxes(&self) {
        let children = self.cgroup.children();
        let sandboxes = children.iter().filter(|child| child.is_sandbox());
        sandboxes.for_each(Cgroup::kill);
    }

    /// Removes a sandbox's cgroup, if it is still there.
    pub(crate) async fn remove_child(&self, child: &Cgroup) -> Result<()> {
        if self.driver == Driver::Systemd {
            return Ok(());
        }
        for dir in child.dirs().iter().filter(|dir| dir.exists()) {
            child.kill();
            remove_when_empty(dir).await?;
        }
        Ok(())
    }

    /// Removes the cgroups of killed sandboxes, and the parent if it is ours.
    pub(crate) async fn remove_leftovers(&self) -> Result<()> {
        if self.driver == Driver::Systemd {
            return Ok(()); // systemd removes a scope once it is empty.
        }
        for dir in self.cgroup.dirs() {
            for child in subdirectories(&dir).filter(|child| Cgroup::new(child).is_sandbox()) {
                remove_when_empty(&child).await?;
            }
            if self.driver == Driver::Private {
                remove_when_empty(&dir).await?;
            }
        }
        Ok(())
    }
}

async fn remove_when_empty(dir: &Path) -> Result<()> {
    let deadline = tokio::time::Instant::now() + Duration::from_secs(20);
    loop {
        match fs::remove_dir(dir) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            Err(error)
                if error.kind() == io::ErrorKind::ResourceBusy
                    && tokio::time::Instant::now() < deadline =>
            {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            result => return result.context(format_args!("remove {}", dir.display())),
        }
    }
}
