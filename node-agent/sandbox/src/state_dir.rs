use std::{
    fs::{DirBuilder, File, TryLockError},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use crate::{Error, Result, error::Context};

/// Creates the state directory if need be, and gives its real path.
pub(crate) fn create(dir: &Path) -> Result<PathBuf> {
    if !nix::unistd::geteuid().is_root() {
        return Err(Error::NotRoot);
    }
    let created = DirBuilder::new().recursive(true).mode(0o700).create(dir);
    created
        .and_then(|()| dir.canonicalize())
        .context(format_args!("create {}", dir.display()))
}

/// Takes a host-wide lock, which lasts until the file is closed or we die.
pub(crate) fn lock(dir: &Path, name: &str) -> Result<File> {
    let path = dir.join(name);
    let action = format!("lock {}", path.display());
    let file = File::create(&path).context(&action)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::StateDirInUse(dir.to_owned())),
        Err(TryLockError::Error(error)) => Err(error).context(action),
    }
}

/// Removes a directory tree that may not exist.
pub(crate) fn remove_tree(dir: &Path) -> Result<()> {
    match std::fs::remove_dir_all(dir) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        result => result.context(format_args!("remove {}", dir.display())),
    }
}
