use std::{collections::BTreeMap, fmt};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SourceKind {
    Secret,
    ConfigMap,
}

/// Names a Secret or ConfigMap.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceRef {
    pub kind: SourceKind,
    pub namespace: String,
    pub name: String,
}

impl SourceRef {
    pub fn new(kind: SourceKind, namespace: &str, name: &str) -> Self {
        Self {
            kind,
            namespace: namespace.into(),
            name: name.into(),
        }
    }
}

impl fmt::Display for SourceRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}/{}", self.kind, self.namespace, self.name)
    }
}

/// The contents of a Secret or ConfigMap.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Source {
    pub data: BTreeMap<String, Vec<u8>>,
    /// A Secret's UID. It goes into revision ids, so that they are no help in guessing its values.
    pub salt: Option<String>,
}

impl From<Secret> for Source {
    fn from(secret: Secret) -> Self {
        let data = secret.data.into_iter().flatten();
        Self {
            data: data.map(|(key, value)| (key, value.0)).collect(),
            salt: secret.metadata.uid,
        }
    }
}

impl From<ConfigMap> for Source {
    fn from(map: ConfigMap) -> Self {
        let text = map.data.into_iter().flatten();
        let binary = map.binary_data.into_iter().flatten();
        Self {
            data: (text.map(|(key, value)| (key, value.into_bytes())))
                .chain(binary.map(|(key, value)| (key, value.0)))
                .collect(),
            salt: None,
        }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.data.keys()).finish()
    }
}
