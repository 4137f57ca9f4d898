//! Field types that hold only valid values.
//!
//! Each derives its parser and its schema from the same constants, so that
//! the standalone loader and the API server accept the same things.

mod address;
mod bounded;
mod text;

use serde_json::{Value, json};

pub(crate) use self::{
    address::Address,
    bounded::{Count, List, Size, Span},
    text::{
        Audience, EnvName, FileName, HostPath, Image, Key, Label, LabelKey, LabelValue, MountPath,
        Name, Registry, RuntimeName, UrlPath,
    },
};

/// The value of `x-kubernetes-validations`, from CEL rules and their messages.
pub(crate) fn rules(rules: &[(&str, &str)]) -> Value {
    let rule = |(rule, message): &(&str, &str)| json!({"rule": rule, "message": message});
    rules.iter().map(rule).collect()
}

/// Implements `JsonSchema` with a schema that stands where it is used.
macro_rules! inline_schema {
    ($schema:expr) => {
        fn inline_schema() -> bool {
            true
        }

        fn schema_name() -> std::borrow::Cow<'static, str> {
            std::any::type_name::<Self>().into()
        }

        fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
            let schema: fn(&mut schemars::SchemaGenerator) -> schemars::Schema = $schema;
            schema(generator)
        }
    };
}
pub(crate) use inline_schema;
