//! Whose lookups run now. Each may hold a reply of 4Mi, for as long as its registry likes.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// For each registry, so that one that hangs holds up no other.
const PER_REGISTRY: usize = 8;
/// A namespace can name any number of registries.
const PER_NAMESPACE: usize = 2 * PER_REGISTRY;

/// By `namespace/registry`, where either may be left out.
#[derive(Default)]
pub(super) struct Turns(Mutex<HashMap<String, Arc<Semaphore>>>);

impl Turns {
    /// The turn lasts until the result is dropped.
    pub(super) async fn take(&self, namespace: &str, registry: &str) -> Vec<OwnedSemaphorePermit> {
        // In this order, one registry cannot use up a namespace's turns, and a lookup that waits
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
        let mut all = self.0.lock();
        // Only before the map would grow, so that many lookups do not each go through it.
        if all.len() == all.capacity() {
            all.retain(|_, in_use| Arc::strong_count(in_use) > 1);
        }
        let new = || Arc::new(Semaphore::new(count));
        all.entry(key).or_insert_with(new).clone()
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_namespace_has_few_turns_however_many_registries_it_names() {
        let turns = Turns::default();
        let take = |namespace, registry: &str| turns.take(namespace, registry).now_or_never();
        let mut held: Vec<_> = (0..100).flat_map(|n| take("a", &n.to_string())).collect();
        assert_eq!(held.len(), PER_NAMESPACE);
        assert!(take("b", "0").is_some());
        held.pop();
        assert!(take("a", "99").is_some());
    }

    #[test]
    fn a_registry_that_hangs_holds_up_no_other() {
        let turns = Turns::default();
        let mut lookups: Vec<_> = (0..100).map(|_| turns.take("a", "mute").boxed()).collect();
        let held: Vec<_> = lookups
            .iter_mut()
            .flat_map(|it| it.now_or_never())
            .collect();
        assert_eq!(held.len(), PER_REGISTRY);
        assert!(turns.take("b", "mute").now_or_never().is_none());
        assert!(turns.take("a", "other").now_or_never().is_some());
    }
}
