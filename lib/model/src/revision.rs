mod masking;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::Duration,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{TokenMount, sha256};

/// Where functions listen.
pub const PORT: u16 = 8080;

/// A Function with every reference resolved: all that a node needs to run it.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    /// Changes with whatever a sandbox depends on, so not with limits such as `timeout`.
    pub id: String,
    pub namespace: String,
    pub name: String,
    /// A registry reference, or `oci:/absolute/path`.
    pub image: String,
    pub auth: Option<RegistryAuth>,
    pub protocol: Protocol,
    pub command: Vec<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// The values in `env` that came from Secrets.
    pub secret_values: BTreeSet<String>,
    pub mounts: Vec<Mount>,
    pub service_account: String,
    pub tokens: Vec<TokenMount>,
    /// In bytes.
    pub memory: u64,
    pub timeout: Duration,
    pub startup_timeout: Duration,
    pub readiness_path: Option<String>,
    pub min_warm: u32,
    pub max_sandboxes: Option<usize>,
    pub idle_timeout: Option<Duration>,
    /// How many calls a sandbox may serve at once.
    pub concurrency: usize,
    pub when_idle: WhenIdle,
    pub pausable: bool,
}

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Protocol {
    #[default]
    Http,
    Lambda,
    OpenWhisk(Action),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum WhenIdle {
    #[default]
    Frozen,
    Throttled,
}

/// What an OpenWhisk runtime gets in `/init`.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Action {
    pub main: String,
    /// Empty if the image has it.
    #[serde(with = "base64_bytes")]
    pub code: Vec<u8>,
}

impl Revision {
    /// `namespace/name`, as callers know it.
    pub fn key(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// The same function with its tag pinned to `digest`.
    pub fn pinned(self, digest: &str) -> Self {
        Self {
            id: short_hash(&format!("{}@{digest}", self.id)),
            image: format!("{}@{digest}", self.image),
            ..self
        }
    }
}

/// Revisions with one id are taken to have one image and size, so their author must be unable to
/// find two. That takes 128 bits.
pub fn short_hash(text: &str) -> String {
    sha256(text.as_bytes())[..32].to_owned()
}

impl fmt::Debug for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Revision")
            .field("function", &self.key())
            .field("id", &self.id)
            .field("image", &self.image)
            .finish_non_exhaustive()
    }
}

/// What one node should do about one function.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rollout {
    /// To serve. `None` means to go on with what is served now.
    pub stable: Option<Revision>,
    /// To start once, and to serve only if that works.
    pub candidate: Option<Revision>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RegistryAuth {
    pub username: String,
    pub password: String,
}

impl fmt::Debug for RegistryAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RegistryAuth").finish_non_exhaustive()
    }
}

/// A directory of read-only files.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mount {
    pub path: String,
    #[serde(with = "base64_files")]
    pub files: BTreeMap<String, Vec<u8>>,
    /// Whether the files came from a Secret.
    pub secret: bool,
}

impl fmt::Debug for Mount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mount")
            .field("path", &self.path)
            .finish_non_exhaustive()
    }
}

mod base64_bytes {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub(super) fn serialize<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
        // The decoder's own message quotes a byte, which may be a Secret's.
        let decoded = BASE64_STANDARD.decode(String::deserialize(from)?);
        decoded.map_err(|_| D::Error::custom("invalid base64"))
    }
}

mod base64_files {
    use std::collections::BTreeMap;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    type Files = BTreeMap<String, Vec<u8>>;

    #[derive(Serialize, Deserialize)]
    struct File(#[serde(with = "super::base64_bytes")] Vec<u8>);

    pub(super) fn serialize<S: Serializer>(files: &Files, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(
            files
                .iter()
                .map(|(name, bytes)| (name, File(bytes.clone()))),
        )
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Files, D::Error> {
        let files = BTreeMap::<String, File>::deserialize(from)?.into_iter();
        Ok(files.map(|(name, file)| (name, file.0)).collect())
    }
}
