//! How a Function names Secrets, ConfigMaps and tokens.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::identity::TokenSpec;
use crate::{
    Invalid, SourceKind,
    fields::{EnvName, FileName, Key, List, MountPath, Name, rules},
    invalid::ensure,
};

const VALUE_OR_SOURCE: &str = "set value or valueFrom, not both";
const ONE_KEY_REF: &str = "set exactly one of secretKeyRef and configMapKeyRef";
const ONE_REF: &str = "set exactly one of secretRef and configMapRef";
const ONE_SOURCE: &str = "set exactly one of secret, configMap and serviceAccountToken";

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a mapping")]
#[schemars(extend("x-kubernetes-validations" = rules(&[
    ("!has(self.value) || !has(self.valueFrom)", VALUE_OR_SOURCE),
])))]
pub(crate) struct EnvVar {
    /// The variable's name.
    pub(crate) name: EnvName,
    /// Its value. $(NAME) expands to an earlier variable, and $$ to $.
    pub(crate) value: Option<String>,
    /// Takes the value from one key of a Secret or ConfigMap.
    pub(crate) value_from: Option<ValueFrom>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a mapping")]
#[schemars(extend("x-kubernetes-validations" = rules(&[
    ("has(self.secretKeyRef) != has(self.configMapKeyRef)", ONE_KEY_REF),
])))]
pub(crate) struct ValueFrom {
    /// A key of a Secret.
    secret_key_ref: Option<KeyRef>,
    /// A key of a ConfigMap.
    config_map_key_ref: Option<KeyRef>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a mapping")]
pub(crate) struct KeyRef {
    /// Its name, in the Function's namespace.
    pub(crate) name: Name,
    /// The key that holds the value.
    pub(crate) key: Key,
    /// Whether it or the key may be missing.
    #[serde(default)]
    pub(crate) optional: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a mapping")]
#[schemars(extend("x-kubernetes-validations" = rules(&[
    ("has(self.secretRef) != has(self.configMapRef)", ONE_REF),
])))]
pub(crate) struct EnvFrom {
    /// Goes before each key to make the variable's name.
    pub(crate) prefix: Option<EnvName>,
    /// A Secret.
    secret_ref: Option<WholeRef>,
    /// A ConfigMap.
    config_map_ref: Option<WholeRef>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a mapping")]
pub(crate) struct WholeRef {
    /// Its name, in the Function's namespace.
    pub(crate) name: Name,
    /// Whether it may be missing.
    #[serde(default)]
    pub(crate) optional: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a mapping")]
#[schemars(extend("x-kubernetes-validations" = rules(&[
    (
        "has(self.serviceAccountToken) ? !has(self.secret) && !has(self.configMap) \
         : has(self.secret) != has(self.configMap)",
        ONE_SOURCE,
    ),
])))]
pub(crate) struct MountSpec {
    /// The directory in the sandbox. It hides what the image has there.
    pub(crate) path: MountPath,
    /// A Secret, with a file for each key.
    secret: Option<FilesRef>,
    /// A ConfigMap, with a file for each key.
    config_map: Option<FilesRef>,
    /// A token of the Function's ServiceAccount, which is renewed in place.
    pub(crate) service_account_token: Option<TokenSpec>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a mapping")]
pub(crate) struct FilesRef {
    /// Its name, in the Function's namespace.
    pub(crate) name: Name,
    /// Whether it or the keys in items may be missing.
    #[serde(default)]
    pub(crate) optional: bool,
    /// Shows only these keys.
    #[serde(default, skip_serializing_if = "List::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["path"]))]
    pub(crate) items: List<Item, 128>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a mapping")]
pub(crate) struct Item {
    /// The key that holds the file's contents.
    pub(crate) key: Key,
    /// The file's name in the directory.
    pub(crate) path: FileName,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a mapping")]
pub(crate) struct PullSecret {
    /// A Secret of type kubernetes.io/dockerconfigjson in the Function's namespace.
    pub(crate) name: Name,
}

impl EnvVar {
    pub(crate) fn source(&self) -> Option<(SourceKind, &KeyRef)> {
        let from = self.value_from.as_ref()?;
        one_of(&from.secret_key_ref, &from.config_map_key_ref)
    }

    pub(super) fn check(&self, field: &str) -> Result<(), Invalid> {
        if self.value_from.is_none() {
            return Ok(());
        }
        ensure(self.value.is_none(), field, VALUE_OR_SOURCE)?;
        ensure(
            self.source().is_some(),
            format!("{field}.valueFrom"),
            ONE_KEY_REF,
        )
    }
}

impl EnvFrom {
    pub(crate) fn source(&self) -> Option<(SourceKind, &WholeRef)> {
        one_of(&self.secret_ref, &self.config_map_ref)
    }

    pub(super) fn check(&self, field: &str) -> Result<(), Invalid> {
        ensure(self.source().is_some(), field, ONE_REF)
    }
}

impl MountSpec {
    pub(crate) fn source(&self) -> Option<(SourceKind, &FilesRef)> {
        one_of(&self.secret, &self.config_map)
    }

    pub(super) fn holds(&self, other: &Self) -> bool {
        std::path::Path::new(&*other.path).starts_with(&*self.path)
    }

    pub(super) fn check(&self, field: &str) -> Result<(), Invalid> {
        if self.service_account_token.is_some() {
            let is_alone = self.secret.is_none() && self.config_map.is_none();
            return ensure(is_alone, field, ONE_SOURCE);
        }
        let (_, files) = self
            .source()
            .ok_or_else(|| Invalid::new(field, ONE_SOURCE))?;
        let paths: BTreeSet<_> = files.items.iter().map(|item| &item.path).collect();
        ensure(
            paths.len() == files.items.len(),
            field,
            "two items have the same path",
        )
    }
}

fn one_of<'a, T>(secret: &'a Option<T>, config_map: &'a Option<T>) -> Option<(SourceKind, &'a T)> {
    match (secret, config_map) {
        (Some(secret), None) => Some((SourceKind::Secret, secret)),
        (None, Some(config_map)) => Some((SourceKind::ConfigMap, config_map)),
        _ => None,
    }
}
