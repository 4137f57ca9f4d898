//! Limits the fetching of images, and gives each pull the credentials that it may use.

use std::{
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use corelane_model::{NodePolicy, Revision};
use corelane_sandbox::{CredentialProviders, ImageRequest};
use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::timeout};
use weak_table::WeakValueHashMap;

/// For each namespace, so that one's hanging registry delays no other's.
const AT_ONCE: usize = 8;
const TIMEOUT: Duration = Duration::from_mins(15);

#[derive(Default)]
pub(crate) struct Pulls {
    permits: Mutex<WeakValueHashMap<String, Weak<Semaphore>>>,
    providers: OnceLock<Arc<CredentialProviders>>,
}

impl Pulls {
    /// Only the first call counts.
    pub(crate) fn use_providers(&self, providers: CredentialProviders) {
        let _ = self.providers.set(Arc::new(providers));
    }

    pub(crate) fn request(&self, policy: &NodePolicy, revision: &Revision) -> ImageRequest {
        let providers = self.providers.get();
        ImageRequest {
            reference: revision.image.clone(),
            tenant: revision.namespace.clone(),
            auth: revision.auth.clone(),
            providers: (providers.filter(|_| policy.lends_credentials(revision))).cloned(),
        }
    }

    /// Runs `pull` once its namespace has room for another.
    pub(crate) async fn limit<T>(
        &self,
        namespace: &str,
        pull: impl Future<Output = Result<T, String>>,
    ) -> Result<T, String> {
        let new = || Arc::new(Semaphore::new(AT_ONCE));
        let permits = (self.permits.lock().entry(namespace.to_owned())).or_insert_with(new);
        let _permit = permits.acquire().await;
        let pulled = timeout(TIMEOUT, pull).await;
        pulled.unwrap_or_else(|_| Err(format!("fetching it took over {TIMEOUT:?}")))
    }
}
