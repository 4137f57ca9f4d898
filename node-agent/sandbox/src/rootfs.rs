//! A sandbox's files, from outside. Neither its image nor its code is trusted.

use std::{
    fs::{File, Permissions},
    io::{self, Read, Write},
    os::{
        fd::AsRawFd,
        unix::fs::{MetadataExt, PermissionsExt},
    },
    path::Path,
};

use corelane_model::Mount;
use nix::{
    errno::Errno,
    fcntl::{OFlag, OpenHow, ResolveFlag, openat2, renameat},
    sys::{
        stat::{Mode, mkdirat},
        statfs::{TMPFS_MAGIC, fstatfs},
    },
    unistd::{UnlinkatFlags, unlinkat},
};

use crate::{Result, error::Context};

const MAX_READ_BYTES: u64 = 4 << 20;

/// Every path is resolved inside the sandbox, wherever the image's links point.
pub(crate) struct Rootfs(File);

impl Rootfs {
    pub(crate) fn of_process(pid: u32) -> Result<Self> {
        let root = File::open(format!("/proc/{pid}/root"));
        root.map(Self).context("open the sandbox's files")
    }

    /// Whether `path` is the very file that we have at `ours`.
    pub(crate) fn shows(&self, path: &str, ours: &Path) -> bool {
        let theirs = self.open(path, OFlag::O_PATH).and_then(|it| it.metadata());
        let both = theirs.ok().zip(ours.metadata().ok());
        both.is_some_and(|(a, b)| (a.dev(), a.ino()) == (b.dev(), b.ino()))
    }

    /// A missing file reads as empty.
    pub(crate) fn read(&self, path: &str) -> Result<String> {
        let read = || {
            // Not opened for reading until it is known to be no device or pipe.
            let found = match self.open(path, OFlag::O_PATH) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
                found => found?,
            };
            if !found.metadata()?.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            let mut bytes = Vec::new();
            let file = File::open(format!("/proc/self/fd/{}", found.as_raw_fd()))?;
            file.take(MAX_READ_BYTES).read_to_end(&mut bytes)?;
            Ok(bytes)
        };
        let bytes = read().context(format_args!("read the image's {path}"))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// runc gives a tmpfs the mode of the image's directory below it, whatever mode was asked for.
    pub(crate) fn share_tmp(&self) -> Result<()> {
        // The image may link it to a place that another mount hides.
        let Ok(tmp) = self.open_mount("/tmp") else {
            return Ok(());
        };
        (tmp.set_permissions(Permissions::from_mode(0o1777))).context("make /tmp writable")
    }

    /// Fills the tmpfs that the OCI spec put at the mount's path. It exists in
    /// this sandbox alone, so the files never touch a disk or outlive it.
    pub(crate) fn fill(&self, mount: &Mount) -> Result<()> {
        let fill = || {
            let dir = self.open_mount(&mount.path)?;
            // As for /tmp.
            dir.set_permissions(Permissions::from_mode(0o755))?;
            let mut files = mount.files.iter();
            files.try_for_each(|(name, content)| write_below(&dir, Path::new(name), content))
        };
        fill().context(format_args!("fill the mount at {}", mount.path))
    }

    /// Puts a file of a mount in place at one stroke.
    pub(crate) fn replace(&self, mount: &str, name: &str, content: &[u8]) -> Result<()> {
        let replace = || -> io::Result<()> {
            let (dir, draft) = (self.open_mount(mount)?, format!(".{name}"));
            let _ = unlinkat(&dir, &*draft, UnlinkatFlags::NoRemoveDir);
            write_below(&dir, Path::new(&draft), content)?;
            Ok(renameat(&dir, &*draft, &dir, name)?)
        };
        replace().context(format_args!("replace {mount}/{name}"))
    }

    fn open_mount(&self, path: &str) -> io::Result<File> {
        let dir = self.open(path, OFlag::O_DIRECTORY)?;
        if fstatfs(&dir)?.filesystem_type() != TMPFS_MAGIC {
            return Err(io::Error::other("another mount hides it"));
        }
        Ok(dir)
    }

    fn open(&self, path: &str, flags: OFlag) -> io::Result<File> {
        let resolve = ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS;
        let how = OpenHow::new().flags(flags | OFlag::O_CLOEXEC);
        loop {
            match openat2(&self.0, path, how.resolve(resolve)) {
                // A mount or rename anywhere on the machine raced with the lookup.
                Err(Errno::EAGAIN) => {}
                result => return Ok(result?.into()),
            }
        }
    }
}

fn write_below(dir: &File, name: &Path, content: &[u8]) -> io::Result<()> {
    let create = |dir: &File, name: &std::ffi::OsStr, flags, mode| -> io::Result<File> {
        let how = OpenHow::new()
            .flags(flags | OFlag::O_CLOEXEC)
            .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS | ResolveFlag::RESOLVE_NO_XDEV);
        let file = File::from(openat2(dir, name, how)?);
        file.set_permissions(Permissions::from_mode(mode))?;
        Ok(file)
    };
    let mut dir = dir.try_clone()?;
    for part in name.parent().into_iter().flatten() {
        match mkdirat(&dir, part, Mode::empty()) {
            Ok(()) | Err(Errno::EEXIST) => dir = create(&dir, part, OFlag::O_DIRECTORY, 0o755)?,
            Err(error) => return Err(error.into()),
        }
    }
    let new_file = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL;
    create(&dir, name.file_name().unwrap_or_default(), new_file, 0o444)?.write_all(content)
}
