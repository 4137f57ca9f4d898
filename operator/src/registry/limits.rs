//! How many lookups run at once. Each may hold a reply of 4Mi, for as long as its registry likes.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use weak_table::WeakValueHashMap;

/// For each registry, so that one that hangs holds up no other.
const PER_REGISTRY: usize = 8;
/// A namespace can name any number of registries.
const PER_NAMESPACE: usize = 2 * PER_REGISTRY;

/// By `namespace/registry`, where either may be left out.
#[derive(Default)]
pub(super) struct Limits(Mutex<WeakValueHashMap<String, Weak<Semaphore>>>);

impl Limits {
    /// The lookup counts until the result is dropped.
    pub(super) async fn take(&self, namespace: &str, registry: &str) -> Vec<OwnedSemaphorePermit> {
        // In this order, one registry cannot use up a namespace's permits, and a lookup that waits
        // for its own namespace keeps no other from the registry.
        let limits = [
            (format!("{namespace}/{registry}"), PER_REGISTRY),
            (format!("{namespace}/"), PER_NAMESPACE),
            (format!("/{registry}"), PER_REGISTRY),
        ];
        let mut permits = Vec::new();
        for (key, count) in limits {
            permits.extend(self.semaphore(key, count).acquire_owned().await);
        }
        permits
    }

    fn semaphore(&self, key: String, count: usize) -> Arc<Semaphore> {
        let new = || Arc::new(Semaphore::new(count));
        self.0.lock().entry(key).or_insert_with(new)
    }
}

#[cfg(test)]
mod tests;
