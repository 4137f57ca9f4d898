//! Pulling through the CRI, which follows the node's mirror and TLS settings.

use corelane_model::{RegistryAuth, registry::repository};
use k8s_cri::v1::{self as cri, AuthConfig, ImageSpec, ImageStatusRequest, PullImageRequest};
use serde::Deserialize;
use tonic::{Code, Response};

use super::{
    ImageRequest,
    config::ImageConfig,
    names::{self, Pull},
};
use crate::{
    Error, Result,
    containerd::{Containerd, lease::Lease, unless},
    error::Context,
    runtime::Shared,
};

pub(super) struct Pulled {
    pub(super) config: ImageConfig,
    /// For several platforms, that of their index.
    pub(super) digest: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct VerboseStatus {
    image_spec: ImageConfig,
}

/// Always asks the registry, with this tenant's credentials. Layers that the
/// node has are not fetched again, but having them is no right to run them.
pub(super) async fn pull(shared: &Shared, request: &ImageRequest, lease: &Lease) -> Result<Pulled> {
    let Some(providers) = &request.providers else {
        return pull_as(shared, request, request.auth.as_ref(), lease).await;
    };
    let found = providers.find(&request.reference).await;
    let mut credentials = found.credentials.iter();
    let mut outcome = pull_as(shared, request, credentials.next(), lease).await;
    while outcome.is_err()
        && let Some(next) = credentials.next()
    {
        outcome = pull_as(shared, request, Some(next), lease).await;
    }
    outcome.map_err(|error| match found.problems.join("; ") {
        problems if problems.is_empty() => error,
        problems => Error::Invalid(format!("{error} ({problems})")),
    })
}

/// What containerd calls the image: a digest replaces the tag.
pub(super) fn name(reference: &str) -> String {
    match (reference.split_once('@'), repository(reference)) {
        (Some((_, digest)), _) => names::by_digest(reference, digest),
        (None, (repository, tag)) => format!("{repository}:{tag}"),
    }
}

async fn pull_as(
    shared: &Shared,
    request: &ImageRequest,
    auth: Option<&RegistryAuth>,
    lease: &Lease,
) -> Result<Pulled> {
    let name = name(&request.reference);
    // The end of one pull would remove the name that another has yet to read.
    let lock = shared.image_locks.get(&name);
    let _pulling = lock.lock().await;
    // The kubelet may collect the image before the lease holds it.
    for _ in 0..3 {
        let _running = shared.tasks.token();
        let attempt = async {
            let mut pull = Pull::begin(shared, &name).await?;
            let pulled = pull_once(&shared.containerd, request, auth, lease, &mut pull).await;
            let finished = pull.finish().await;
            pulled.and_then(|pulled| finished.map(|()| pulled))
        };
        let outcome = shared.stopping.run_until_cancelled(Box::pin(attempt)).await;
        if let Some(pulled) = outcome.ok_or(Error::ShuttingDown)?? {
            return Ok(pulled);
        }
    }
    Err(Error::Invalid(format!(
        "cannot pull {}: containerd did not keep it unpacked in the {} snapshotter",
        request.reference, shared.containerd.snapshotter
    )))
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

/// What the CRI has under a name or id.
pub(super) async fn status(
    containerd: &Containerd,
    name: &str,
) -> Result<Option<(cri::Image, serde_json::Result<ImageConfig>)>> {
    let message = ImageStatusRequest {
        image: named(name),
        verbose: true,
    };
    let status = containerd.cri_images().image_status(message).await;
    // Without a CRI, no Pod can name anything.
    let status = unless(Code::Unimplemented, status).context(format_args!("inspect {name}"))?;
    let status = status.map(Response::into_inner).unwrap_or_default();
    let info = status.info.get("info").map_or("", String::as_str);
    let config = serde_json::from_str(info).map(|it: VerboseStatus| it.image_spec);
    Ok(status.image.map(|image| (image, config)))
}

fn named(image: &str) -> Option<ImageSpec> {
    Some(ImageSpec {
        image: image.to_owned(),
        ..Default::default()
    })
}
