//! Bounds how much each of many clients may hold at once.

#[cfg(test)]
mod tests;

use std::{
    hash::Hash,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use weak_table::WeakValueHashMap;

/// Allows each key some permits, and all keys together some. A key that holds none is forgotten.
pub struct KeyedLimiter<K> {
    per_key: usize,
    by_key: Mutex<WeakValueHashMap<K, Weak<Semaphore>>>,
    all: Arc<Semaphore>,
}

/// Free again once it is dropped.
#[derive(Debug)]
pub struct Permit {
    _held: [OwnedSemaphorePermit; 2],
}

/// Which limit was met.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exhausted {
    Key,
    Total,
}

impl<K: Eq + Hash> KeyedLimiter<K> {
    pub fn new(per_key: usize) -> Self {
        Self::with_total(per_key, Semaphore::MAX_PERMITS)
    }

    pub fn with_total(per_key: usize, total: usize) -> Self {
        Self {
            per_key,
            by_key: Mutex::default(),
            all: Arc::new(Semaphore::new(total)),
        }
    }

    pub fn try_acquire(&self, key: K) -> Result<Permit, Exhausted> {
        let own = self.semaphore(key).try_acquire_owned();
        let own = own.map_err(|_| Exhausted::Key)?;
        let all = self.all.clone().try_acquire_owned();
        let _held = [own, all.map_err(|_| Exhausted::Total)?];
        Ok(Permit { _held })
    }

    /// Waits for its key first, so that one key's backlog holds up no other.
    pub async fn acquire(&self, key: K) -> Permit {
        let own = self.semaphore(key).acquire_owned().await;
        let all = self.all.clone().acquire_owned().await;
        let _held = [own, all].map(|permit| permit.expect("nothing closes a semaphore"));
        Permit { _held }
    }

    fn semaphore(&self, key: K) -> Arc<Semaphore> {
        let new = || Arc::new(Semaphore::new(self.per_key));
        self.by_key.lock().entry(key).or_insert_with(new)
    }
}
