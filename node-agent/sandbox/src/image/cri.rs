//! How the CRI names images, and what it knows of them.

use corelane_model::registry::repository;
use k8s_cri::v1::{self as cri, ImageSpec, ImageStatusRequest};
use serde::Deserialize;
use tonic::{Code, Response};

use super::config::ImageConfig;
use crate::{
    Result,
    containerd::{Containerd, unless},
    error::Context,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct VerboseStatus {
    image_spec: ImageConfig,
}

/// What containerd calls the image: a digest replaces the tag.
pub(super) fn name(reference: &str) -> String {
    match (reference.split_once('@'), repository(reference)) {
        (Some((_, digest)), _) => by_digest(reference, digest),
        (None, (repository, tag)) => format!("{repository}:{tag}"),
    }
}

pub(super) fn by_digest(reference: &str, digest: &str) -> String {
    format!("{}@{digest}", repository(reference).0)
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

pub(super) fn named(image: &str) -> Option<ImageSpec> {
    Some(ImageSpec {
        image: image.to_owned(),
        ..Default::default()
    })
}
