//! Reads Secrets and ConfigMaps. No error here quotes a value.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Invalid, Source,
    fields::Key,
    invalid::{ensure, parse},
};

const MAX_SIZE: usize = 1 << 20;

type Data = BTreeMap<String, Vec<u8>>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Secret {
    data: Value,
    string_data: Value,
    #[serde(rename = "type")]
    _type: String,
    #[serde(rename = "immutable")]
    _immutable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct ConfigMap {
    data: Value,
    binary_data: Value,
    #[serde(rename = "immutable")]
    _immutable: bool,
}

pub(super) fn secret(body: &Value) -> Result<Source, Invalid> {
    let secret: Secret = parse("", body)?;
    let mut data = encoded("data", &secret.data)?;
    data.extend(plain("stringData", &secret.string_data)?);
    source(data)
}

pub(super) fn config_map(body: &Value) -> Result<Source, Invalid> {
    let map: ConfigMap = parse("", body)?;
    let mut data = plain("data", &map.data)?;
    for (key, value) in encoded("binaryData", &map.binary_data)? {
        let field = format!("binaryData.{key}");
        ensure(data.insert(key, value).is_none(), field, "is also in data")?;
    }
    source(data)
}

fn source(data: Data) -> Result<Source, Invalid> {
    let size: usize = data.values().map(Vec::len).sum();
    ensure(size <= MAX_SIZE, "data", "may hold 1Mi in all")?;
    Ok(Source { data, salt: None })
}

fn plain(field: &str, value: &Value) -> Result<Data, Invalid> {
    ensure(
        value.is_object() || value.is_null(),
        field,
        "must map keys to strings",
    )?;
    let entry = |(key, value): (&String, &Value)| {
        parse::<Key>(field, &key.as_str().into())?;
        let text = value.as_str().ok_or_else(|| {
            Invalid::new(
                format!("{field}.{key}"),
                "must be a string: put it in quotes",
            )
        })?;
        Ok((key.clone(), text.into()))
    };
    value.as_object().into_iter().flatten().map(entry).collect()
}

fn encoded(field: &str, value: &Value) -> Result<Data, Invalid> {
    let mut data = plain(field, value)?;
    for (key, value) in &mut data {
        value.retain(|byte| !b"\r\n".contains(byte));
        *value = STANDARD
            .decode(&value)
            .map_err(|_| Invalid::new(format!("{field}.{key}"), "must be base64"))?;
    }
    Ok(data)
}
