//! Limits image pulls for each namespace, so that one's hanging registry delays no other's.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

const AT_ONCE: usize = 8;

#[derive(Default)]
pub(super) struct Pulls(Mutex<HashMap<String, Weak<Semaphore>>>);

impl Pulls {
    /// The permits that all of a namespace's pulls share.
    pub(super) fn of(&self, namespace: &str) -> Arc<Semaphore> {
        let mut namespaces = self.0.lock();
        if let Some(permits) = namespaces.get(namespace).and_then(Weak::upgrade) {
            return permits;
        }
        namespaces.retain(|_, permits| permits.strong_count() > 0);
        let permits = Arc::new(Semaphore::new(AT_ONCE));
        namespaces.insert(namespace.to_owned(), Arc::downgrade(&permits));
        permits
    }
}
