//! Pulling through the CRI, which follows the node's mirror and TLS settings.

use k8s_cri::v1::{AuthConfig, ImageSpec, ImageStatusRequest, PullImageRequest};
use serde::Deserialize;

use super::{ImageRequest, config::ImageConfig};
use crate::{
    Error, Result,
    containerd::{Containerd, lease::Lease},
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
    let action = format!("pull {}", request.reference);
    // The kubelet may collect the image before the lease holds it.
    for _ in 0..3 {
        let Some(config) = pull_once(containerd, request, &action).await? else {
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
        auth: request.auth.clone().map(|auth| AuthConfig {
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
