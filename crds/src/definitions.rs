//! The CustomResourceDefinitions, of which `crds/manifests` holds the YAML.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use crate::{
    Function, FunctionPolicy,
    fields::{Label, rules},
    schema::SCHEMA_POINTER,
};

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
    if let Some(schema) = definition.pointer_mut(SCHEMA_POINTER) {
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
