//! What a registry must serve, to show that it holds an image.
//!
//! containerd fetches nothing that it has already. So a registry that merely claimed the digest
//! of another tenant's image, or of its manifest or configuration, would get that image run.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, de::IgnoredAny};

/// What containerd reads. It ignores the case of keys, so no other spelling may stand beside them.
const KEYS: [&str; 6] = [
    "MANIFESTS",
    "CONFIG",
    "FSLAYERS",
    "DIGEST",
    "PLATFORM",
    "OS",
];
/// No node picks these. Attestations are `unknown`.
const OTHER_SYSTEMS: [&str; 2] = ["windows", "unknown"];

type Rest = BTreeMap<String, IgnoredAny>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    Manifest(String),
    Config(String),
}

/// An index or a manifest.
#[derive(Deserialize)]
struct Document {
    manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    #[serde(flatten)]
    rest: Rest,
}

#[derive(Deserialize)]
struct Descriptor {
    digest: String,
    platform: Option<Platform>,
    #[serde(flatten)]
    rest: Rest,
}

#[derive(Deserialize)]
struct Platform {
    #[serde(default)]
    os: String,
    #[serde(flatten)]
    rest: Rest,
}

/// The parts that an index or a manifest refers to.
pub(crate) fn parts_of(document: &[u8]) -> Result<Vec<Part>> {
    let bad = "the registry's manifest is not that of an OCI or Docker image";
    let document: Document = serde_json::from_slice(document).map_err(|_| anyhow!(bad))?;
    let manifests = document.manifests.unwrap_or_default();
    let is_sound = |part: &Descriptor| {
        let platform = part.platform.as_ref();
        is_digest(&part.digest)
            && is_plain(&part.rest)
            && platform.is_none_or(|it| is_plain(&it.rest))
    };
    let all_sound = manifests.iter().chain(&document.config).all(is_sound);
    ensure!(all_sound && is_plain(&document.rest), bad);
    let is_foreign = |platform: &Platform| OTHER_SYSTEMS.contains(&&*platform.os);
    let manifests = manifests.into_iter();
    let manifests = manifests.filter(|it| !it.platform.as_ref().is_some_and(is_foreign));
    let config = document.config.map(|it| Part::Config(it.digest));
    let manifests = manifests.map(|it| Part::Manifest(it.digest));
    Ok(manifests.chain(config).collect())
}

fn is_plain(rest: &Rest) -> bool {
    rest.keys().all(|key| !KEYS.contains(&&*key.to_uppercase()))
}

pub(crate) fn is_digest(text: &str) -> bool {
    let hex = text.strip_prefix("sha256:").unwrap_or_default();
    let is_hex = |digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f');
    hex.len() == 64 && hex.bytes().all(is_hex)
}

#[cfg(test)]
mod tests;
