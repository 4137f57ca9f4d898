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

/// The namespace and the name of an object that has both.
pub(crate) fn split_key(key: &str) -> (&str, &str) {
    key.split_once('/').unwrap_or_default()
}

pub(crate) fn namespace(key: &str) -> &str {
    split_key(key).0
}
