//! Pulling through the CRI, which follows the node's mirror and TLS settings.

use corelane_model::RegistryAuth;
use k8s_cri::v1::{AuthConfig, PullImageRequest};

use super::{
    config::ImageConfig,
    cri::{name, named, status},
    locks::Locks,
    names::{self, Pull},
    request::ImageRequest,
};
use crate::{
    Error, Result,
    containerd::{Containerd, lease::Lease},
    error::Context,
    ids::Ids,
    shutdown::Shutdown,
};

pub(super) struct Pulled {
    pub(super) config: ImageConfig,
    /// For several platforms, that of their index.
    pub(super) digest: String,
}

pub(super) struct Puller {
    containerd: Containerd,
    ids: Ids,
    shutdown: Shutdown,
    /// By name.
    locks: Locks,
}

impl Puller {
    pub(super) fn new(containerd: Containerd, ids: Ids, shutdown: Shutdown) -> Self {
        Self {
            containerd,
            ids,
            shutdown,
            locks: Locks::default(),
        }
    }

    /// Always asks the registry, with this tenant's credentials. Layers that the
    /// node has are not fetched again, but having them is no right to run them.
    pub(super) async fn pull(&self, request: &ImageRequest, lease: &Lease) -> Result<Pulled> {
        let Some(providers) = &request.providers else {
            return self.pull_as(request, request.auth.as_ref(), lease).await;
        };
        let found = providers.find(&request.reference).await;
        let mut credentials = found.credentials.iter();
        let mut outcome = self.pull_as(request, credentials.next(), lease).await;
        while outcome.is_err()
            && let Some(next) = credentials.next()
        {
            outcome = self.pull_as(request, Some(next), lease).await;
        }
        outcome.map_err(|error| match found.problems.join("; ") {
            problems if problems.is_empty() => error,
            problems => Error::Invalid(format!("{error} ({problems})")),
        })
    }

    async fn pull_as(
        &self,
        request: &ImageRequest,
        auth: Option<&RegistryAuth>,
        lease: &Lease,
    ) -> Result<Pulled> {
        let name = name(&request.reference);
        // The end of one pull would remove the name that another has yet to read.
        let _pulling = self.locks.lock(&name).await;
        // The kubelet may collect the image before the lease holds it.
        for _ in 0..3 {
            let _running = self.shutdown.tasks().token();
            let attempt = async {
                let mut pull =
                    Pull::begin(&self.containerd, &self.shutdown, self.ids.next(), &name).await?;
                let pulled = pull_once(&self.containerd, request, auth, lease, &mut pull).await;
                let finished = pull.finish().await;
                pulled.and_then(|pulled| finished.map(|()| pulled))
            };
            let outcome = self
                .shutdown
                .signal()
                .run_until_cancelled(Box::pin(attempt))
                .await;
            if let Some(pulled) = outcome.ok_or(Error::ShuttingDown)?? {
                return Ok(pulled);
            }
        }
        Err(Error::Invalid(format!(
            "cannot pull {}: containerd did not keep it unpacked in the {} snapshotter",
            request.reference, self.containerd.snapshotter
        )))
    }
}

async fn pull_once(
    containerd: &Containerd,
    request: &ImageRequest,
    auth: Option<&RegistryAuth>,
    lease: &Lease,
    pull: &mut Pull<'_>,
) -> Result<Option<Pulled>> {
    let action = format!("pull {}", request.reference);
    // By our own spelling, since the CRI keeps some of Docker Hub's other names.
    let name = name(&request.reference);
    let message = PullImageRequest {
        image: named(&name),
        auth: auth.cloned().map(|auth| AuthConfig {
            username: auth.username,
            password: auth.password,
            ..Default::default()
        }),
        sandbox_config: None,
    };
    let pulled = containerd.cri_images().pull_image(message).await;
    let id = (pull.id).insert(pulled.context(&action)?.into_inner().image_ref);
    let record = names::record(containerd, &name).await?;
    let Some((record, (_, config))) = record.zip(status(containerd, id).await?) else {
        return Ok(None);
    };
    let config = config
        .map_err(|error| Error::Invalid(format!("cannot {action}: bad configuration: {error}")))?;
    let digest = names::digest(&record).to_owned();
    // Registries ration requests for manifests. But containerd gives one that it keeps to whoever
    // knows its digest, so a private one must go.
    if auth.is_none() {
        lease.hold_content(&digest).await?;
    }
    Ok(match config.chain_ids().last() {
        Some(top) if !lease.hold_snapshot(top).await? => None,
        _ => Some(Pulled { config, digest }),
    })
}
