//! A resource's schema, and what it refuses that serde would take.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use crate::{Invalid, invalid::ensure};

pub(crate) const SCHEMA_POINTER: &str = "/spec/versions/0/schema/openAPIV3Schema";

pub(crate) fn spec_schema<K: CustomResourceExt>() -> Value {
    let schema = json!(K::crd()).pointer_mut(SCHEMA_POINTER).map(Value::take);
    schema.unwrap_or_default()["properties"]["spec"].take()
}

/// Serde fills a struct from a list too, in the order of its fields. The API server does not.
pub(crate) fn check_shape(field: &str, value: &Value, schema: &Value) -> Result<(), Invalid> {
    match value {
        Value::Array(items) => {
            ensure(
                schema["type"] != "object",
                field,
                "must be a mapping, not a list",
            )?;
            let check = |(i, item)| check_shape(&format!("{field}[{i}]"), item, &schema["items"]);
            items.iter().enumerate().try_for_each(check)
        }
        Value::Object(fields) => fields.iter().try_for_each(|(name, value)| {
            check_shape(
                &format!("{field}.{name}"),
                value,
                &schema["properties"][name],
            )
        }),
        _ => Ok(()),
    }
}
