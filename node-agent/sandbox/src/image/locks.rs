//! One lock for each layer or name that is being fetched.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use weak_table::WeakValueHashMap;

#[derive(Default)]
pub(super) struct Locks(Mutex<WeakValueHashMap<String, Weak<tokio::sync::Mutex<()>>>>);

impl Locks {
    pub(super) async fn lock(&self, key: &str) -> OwnedMutexGuard<()> {
        let lock = (self.0.lock().entry(key.to_owned())).or_insert_with(Arc::default);
        lock.lock_owned().await
    }
}
