//! Fetches images, with whichever credentials a function may use.

use std::{
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use corelane_model::Revision;
use corelane_sandbox::{CredentialProviders, Image, ImageRequest};
use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::timeout};
use weak_table::WeakValueHashMap;

use super::Node;

/// For each namespace, so that one's hanging registry delays no other's.
const AT_ONCE: usize = 8;
const TIMEOUT: Duration = Duration::from_mins(15);

#[derive(Default)]
pub(super) struct Pulls {
    permits: Mutex<WeakValueHashMap<String, Weak<Semaphore>>>,
    providers: OnceLock<Arc<CredentialProviders>>,
}

impl Node {
    /// Call it once, before any function is deployed.
    pub fn use_credential_providers(&self, providers: Option<CredentialProviders>) {
        if let Some(providers) = providers {
            let _ = self.0.pulls.providers.set(Arc::new(providers));
        }
    }

    /// Looks a tag up for the operator, which lacks the node's credentials.
    pub(crate) async fn look_up(&self, revision: &Revision) -> Result<String, String> {
        let providers = self.providers_for(revision);
        let providers = providers.ok_or("its agent was given no credential providers")?;
        // The operator has not seen the registry prove that it holds the image. So it must be
        // one that the node's own configuration trusts.
        providers.vouch_for(&revision.image).await?;
        let image = self.fetch_image(revision).await?;
        Ok(image.digest().ok_or("it is in no registry")?.to_owned())
    }

    /// Keeps Pods from running what an agent of 0.1.0 pulled for these references.
    pub(crate) async fn remove_unmarked_images(&self, references: &[String]) {
        if let Err(error) = self.0.runtime.remove_unmarked_images(references).await {
            tracing::error!("Pods may still run the private images that 0.1.0 pulled: {error}");
        }
    }

    pub(super) async fn fetch_image(&self, revision: &Revision) -> Result<Image, String> {
        let (tenant, new) = (revision.namespace.clone(), || {
            Arc::new(Semaphore::new(AT_ONCE))
        });
        let permits = self
            .0
            .pulls
            .permits
            .lock()
            .entry(tenant)
            .or_insert_with(new);
        let _permit = permits.acquire().await;
        let request = ImageRequest {
            reference: revision.image.clone(),
            tenant: revision.namespace.clone(),
            auth: revision.auth.clone(),
            providers: self.providers_for(revision),
        };
        match timeout(TIMEOUT, self.0.runtime.prepare_image(request)).await {
            Ok(image) => image.map_err(|error| error.to_string()),
            Err(_) => Err(format!("fetching it took over {TIMEOUT:?}")),
        }
    }

    fn providers_for(&self, revision: &Revision) -> Option<Arc<CredentialProviders>> {
        let is_lent = self.0.state.lock().policy.lends_credentials(revision);
        self.0.pulls.providers.get().filter(|_| is_lent).cloned()
    }
}
