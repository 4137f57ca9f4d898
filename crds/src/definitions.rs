//! The CustomResourceDefinitions, of which `crds/manifests` holds the YAML.

use std::sync::LazyLock;

use kube::CustomResourceExt;
use serde_json::{Value, json};

use crate::{
    Function, FunctionPolicy, Invalid,
    fields::{Label, rules},
    invalid::ensure,
};

const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema";

pub(crate) static FUNCTION_SPEC: LazyLock<Value> = LazyLock::new(spec_schema::<Function>);
pub(crate) static POLICY_SPEC: LazyLock<Value> = LazyLock::new(spec_schema::<FunctionPolicy>);

/// Function's and then FunctionPolicy's.
pub fn definitions() -> [Value; 2] {
    // A function's name is a path segment and a host name's label, so it has no dots.
    let (rule, hint) = Label::rule("self.metadata.name");
    let function = definition::<Function>(|schema| {
        schema["x-kubernetes-validations"] = rules(&[(&rule, &format!("metadata.name {hint}"))]);
    });
    let policy = definition::<FunctionPolicy>(|schema| {
        schema["properties"]["spec"]["default"] = json!({});
    });
    [function, policy]
}

fn definition<K: CustomResourceExt>(adjust: impl FnOnce(&mut Value)) -> Value {
    let mut definition = json!(K::crd());
    // Deleting a definition would delete users' resources with it.
    definition["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
    if let Some(schema) = definition.pointer_mut(SCHEMA) {
        simplify(schema);
        adjust(schema);
    }
    definition
}

/// Lets the API server drop nulls, as it does for its own kinds, and unwraps doc comments.
fn simplify(schema: &mut Value) {
    let Value::Object(schema) = schema else {
        return;
    };
    schema.remove("nullable");
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.split_whitespace().collect::<Vec<_>>().join(" ");
    }
    schema.values_mut().for_each(simplify);
}

fn spec_schema<K: CustomResourceExt>() -> Value {
    let schema = json!(K::crd()).pointer_mut(SCHEMA).map(Value::take);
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
