//! How objects are named.

use std::{fmt, sync::Arc};

/// An object's `namespace/name`, or the name of one that has no namespace.
pub(crate) type Key = Arc<str>;

/// An object that has a status.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Target {
    Function(Key),
    Policy(Key),
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Function(key) => write!(f, "Function {key}"),
            Self::Policy(name) => write!(f, "FunctionPolicy {name}"),
        }
    }
}

pub(super) fn namespace(key: &str) -> &str {
    key.split_once('/').map_or(key, |(namespace, _)| namespace)
}
