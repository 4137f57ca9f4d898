//! From one untyped document to a resource.

use std::collections::BTreeMap;

use kube::{Resource as _, core::ObjectMeta};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value, json};

use super::data;
use crate::{
    Declared, Function, FunctionPolicySpec, Invalid, Source, SourceKind, SourceRef,
    fields::{Label, LabelKey, LabelValue, Name},
    invalid::{ensure, parse},
};

const KINDS: [&str; 5] = ["Function", "FunctionPolicy", "Secret", "ConfigMap", "List"];

pub(super) struct Document {
    /// Such as `Function media/thumbnail`.
    pub(super) title: String,
    pub(super) resource: Resource,
}

pub(super) enum Resource {
    Function(Box<Declared>),
    Policy(String, Box<FunctionPolicySpec>),
    Source(SourceRef, Source),
    List(Vec<Value>),
    Other,
}

/// What is left of a Corelane resource without its type and metadata.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Body {
    spec: Option<Value>,
    #[serde(rename = "status")]
    _status: Option<IgnoredAny>,
}

impl Document {
    /// An error names the resource or, failing that, its `position` in the file.
    pub(super) fn parse(position: &str, value: Value) -> Result<Self, String> {
        let Value::Object(fields) = value else {
            return Err(format!(
                "{position} must be a mapping with apiVersion, kind and metadata"
            ));
        };
        let mut title = position.to_owned();
        match parse_resource(fields, &mut title) {
            Ok(resource) => Ok(Self { title, resource }),
            Err(invalid) => Err(format!("{title}: {invalid}")),
        }
    }
}

fn parse_resource(mut fields: Map<String, Value>, title: &mut String) -> Result<Resource, Invalid> {
    let api_version: String = parse("apiVersion", &take(&mut fields, "apiVersion")?)?;
    let kind: String = parse("kind", &take(&mut fields, "kind")?)?;
    if !is_read(&api_version, &kind)? {
        *title = format!("{title} ({kind})");
        return Ok(Resource::Other);
    }
    if kind == "List" {
        return parse("items", &take(&mut fields, "items")?).map(Resource::List);
    }

    let mut metadata = parse_metadata(&take(&mut fields, "metadata")?, &kind)?;
    let name = metadata.name.clone().unwrap_or_default();
    let namespace = metadata.namespace.get_or_insert("default".into()).clone();
    *title = match kind.as_str() {
        "FunctionPolicy" => format!("{kind} {name}"),
        _ => format!("{kind} {namespace}/{name}"),
    };
    let body = Value::Object(fields);
    let spec = || parse("", &body).map(|body: Body| body.spec.unwrap_or_else(|| json!({})));
    let source = |kind, data| Resource::Source(SourceRef::new(kind, &namespace, &name), data);
    Ok(match kind.as_str() {
        "Function" => Resource::Function(Declared::parse(&metadata, &spec()?)?.into()),
        "FunctionPolicy" => Resource::Policy(name, FunctionPolicySpec::parse(&spec()?)?.into()),
        "Secret" => source(SourceKind::Secret, data::secret(&body)?),
        _ => source(SourceKind::ConfigMap, data::config_map(&body)?),
    })
}

fn take(fields: &mut Map<String, Value>, name: &str) -> Result<Value, Invalid> {
    fields
        .remove(name)
        .ok_or_else(|| Invalid::new(name, "is required"))
}

/// Whether we read this kind. What looks like one of ours, but is not, is a mistake.
fn is_read(api_version: &str, kind: &str) -> Result<bool, Invalid> {
    let known = KINDS.into_iter().find(|it| it.eq_ignore_ascii_case(kind));
    if known.is_none() && !api_version.to_lowercase().contains("corelane") {
        return Ok(false);
    }
    let kinds = KINDS.join(", ");
    ensure(
        known == Some(kind),
        "kind",
        &format!("{kind:?} must be one of {kinds}"),
    )?;
    let wanted = match kind.starts_with("Function") {
        true => Function::api_version(&()),
        false => "v1".into(),
    };
    let message = format!("{api_version:?} must be {wanted} for a {kind}");
    ensure(api_version == wanted, "apiVersion", &message)?;
    Ok(true)
}

fn parse_metadata(value: &Value, kind: &str) -> Result<ObjectMeta, Invalid> {
    let mut unknown = None;
    let note = |path: serde_ignored::Path<'_>| unknown = Some(format!("metadata.{path}"));
    // Other mistakes are left to `parse`, which knows where they are.
    let _: Result<ObjectMeta, _> = serde_ignored::deserialize(value, note);
    if let Some(field) = unknown {
        let message = "unknown field, expected name, namespace, labels or annotations";
        return Err(Invalid::new(field, message));
    }
    let metadata: ObjectMeta = parse("metadata", value)?;

    ensure(metadata.name.is_some(), "metadata.name", "is required")?;
    match kind {
        "Function" => drop(parse::<Label>("metadata.name", &value["name"])?),
        _ => drop(parse::<Name>("metadata.name", &value["name"])?),
    }
    parse::<Option<Label>>("metadata.namespace", &value["namespace"])?;
    parse::<Option<BTreeMap<LabelKey, LabelValue>>>("metadata.labels", &value["labels"])?;
    Ok(metadata)
}
