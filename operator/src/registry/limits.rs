//! How many lookups run at once. Each may hold a reply of 4Mi, for as long as its registry likes.

use corelane_auth::{KeyedLimiter, Permit};

/// For each registry, so that one that hangs holds up no other.
const PER_REGISTRY: usize = 8;
/// A namespace can name any number of registries.
const PER_NAMESPACE: usize = 2 * PER_REGISTRY;

pub(super) struct Limits {
    by_both: KeyedLimiter<(String, String)>,
    by_namespace: KeyedLimiter<String>,
    by_registry: KeyedLimiter<String>,
}

impl Limits {
    pub(super) fn new() -> Self {
        Self {
            by_both: KeyedLimiter::new(PER_REGISTRY),
            by_namespace: KeyedLimiter::new(PER_NAMESPACE),
            by_registry: KeyedLimiter::new(PER_REGISTRY),
        }
    }

    /// The lookup counts until the result is dropped.
    pub(super) async fn take(&self, namespace: &str, registry: &str) -> [Permit; 3] {
        let both = (namespace.to_owned(), registry.to_owned());
        // In this order, one registry cannot use up a namespace's permits, and a lookup that waits
        // for its own namespace keeps no other from the registry.
        [
            self.by_both.acquire(both).await,
            self.by_namespace.acquire(namespace.to_owned()).await,
            self.by_registry.acquire(registry.to_owned()).await,
        ]
    }
}

#[cfg(test)]
mod tests;
