//! Pulling through the CRI, which follows the node's mirror and TLS settings.

use containerd_client::services::v1::GetImageRequest;
use corelane_crds::{RegistryAuth, registry::repository};
use k8s_cri::v1::{AuthConfig, ImageSpec, ImageStatusRequest, PullImageRequest};
use serde::Deserialize;

use super::{ImageRequest, config::ImageConfig};
use crate::{
    Error, Result,
    containerd::{self, Containerd, lease::Lease},
    error::Context,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct VerboseStatus {
    image_spec: ImageConfig,
}

/// Always asks the registry, with this tenant's credentials. Layers that the
/// node has are not fetched again, but having them is no right to run them.
pub(super) async fn pull(
    containerd: &Containerd,
    request: &ImageRequest,
    lease: &Lease,
) -> Result<ImageConfig> {
    let Some(providers) = &request.providers else {
        return pull_as(containerd, request, request.auth.as_ref(), lease).await;
    };
    let found = providers.find(&request.reference).await;
    let mut credentials = found.credentials.iter();
    let mut outcome = pull_as(containerd, request, credentials.next(), lease).await;
    while outcome.is_err()
        && let Some(next) = credentials.next()
    {
        outcome = pull_as(containerd, request, Some(next), lease).await;
    }
    outcome.map_err(|error| match found.problems.join("; ") {
        problems if problems.is_empty() => error,
        problems => Error::Invalid(format!("{error} ({problems})")),
    })
}

/// What a tag that has been pulled stands for: for several platforms, their index.
pub(super) async fn digest(containerd: &Containerd, reference: &str) -> Result<String> {
    if let Some((_, digest)) = reference.split_once('@') {
        return Ok(digest.to_owned());
    }
    let (repository, tag) = repository(reference);
    let name = format!("{repository}:{tag}");
    let action = format!("find the digest of {name}");
    let get = containerd::request(GetImageRequest { name });
    let found = containerd.client().images().get(get).await;
    let target = found.context(&action)?.into_inner().image;
    let target = target.and_then(|image| image.target);
    let unknown = || Error::Invalid(format!("cannot {action}: containerd has none"));
    Ok(target.ok_or_else(unknown)?.digest)
}

async fn pull_as(
    containerd: &Containerd,
    request: &ImageRequest,
    auth: Option<&RegistryAuth>,
    lease: &Lease,
) -> Result<ImageConfig> {
    let action = format!("pull {}", request.reference);
    // The kubelet may collect the image before the lease holds it.
    for _ in 0..3 {
        let Some(config) = pull_once(containerd, request, auth, &action).await? else {
            continue;
        };
        match config.chain_ids().last() {
            Some(top) if !lease.hold_snapshot(top).await? => {}
            _ => return Ok(config),
        }
    }
    Err(Error::Invalid(format!(
        "cannot {action}: containerd did not keep it unpacked in the {} snapshotter",
        containerd.snapshotter
    )))
}

async fn pull_once(
    containerd: &Containerd,
    request: &ImageRequest,
    auth: Option<&RegistryAuth>,
    action: &str,
) -> Result<Option<ImageConfig>> {
    let named = |image| {
        Some(ImageSpec {
            image,
            ..Default::default()
        })
    };
    let mut images = containerd.cri_images();
    let pull = PullImageRequest {
        image: named(request.reference.clone()),
        auth: auth.cloned().map(|auth| AuthConfig {
            username: auth.username,
            password: auth.password,
            ..Default::default()
        }),
        sandbox_config: None,
    };
    let pulled = images.pull_image(pull).await.context(action)?.into_inner();
    let status = ImageStatusRequest {
        image: named(pulled.image_ref),
        verbose: true,
    };
    let status = images.image_status(status).await.context(action)?;
    let Some(info) = status.get_ref().info.get("info") else {
        return Ok(None);
    };
    let status: VerboseStatus = serde_json::from_str(info)
        .map_err(|error| Error::Invalid(format!("cannot {action}: bad configuration: {error}")))?;
    Ok(Some(status.image_spec))
}
