//! The program has two names: kubectl runs it as a plugin by a link called `kubectl-corelane`.

use std::{env, path::PathBuf};

pub(crate) const NAME: &str = "corelane";
pub(crate) const PLUGIN: &str = "kubectl corelane";

pub(crate) fn is_plugin() -> bool {
    let path = env::args_os().next().map(PathBuf::from);
    path.is_some_and(|path| path.ends_with("kubectl-corelane"))
}

/// What the user typed to run it.
pub(crate) fn name() -> &'static str {
    if is_plugin() { PLUGIN } else { NAME }
}
