use corelane_fuzz::{fields, text};
use corelane_model::{
    NodePolicy, Revision, format_bytes, format_duration, parse_bytes, parse_duration,
    registry::{self, Listing},
};
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use crate::{Declared, FunctionPolicySpec, Source, manifests};

const MANIFESTS: &str = "apiVersion: corelane.dev/v1alpha1
kind: Function
metadata: &m {name: a}
spec: {image: 'oci:a', env: [{name: A, value: $(B)}], mounts: [{path: /a, secret: {name: a}}]}
--- {apiVersion: v1, kind: Secret, metadata: {name: a}, data: {A: aGk=}, stringData: {B: c}}
--- {apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]}
--- {apiVersion: corelane.dev/v1alpha1, kind: FunctionPolicy, metadata: {name: a}, spec: {}}
";

#[test]
fn duration() {
    text(&["1h2m3.5s", "250ms", "7µs"], |input| {
        if let Ok(duration) = parse_duration(input) {
            assert_eq!(parse_duration(&format_duration(duration)), Ok(duration));
        }
    });
}

#[test]
fn size() {
    text(&["256Mi", "1.5G", "18446744073709551615"], |input| {
        if let Ok(bytes) = parse_bytes(input) {
            assert_eq!(parse_bytes(&format_bytes(bytes)), Ok(bytes));
        }
    });
}

#[test]
fn manifest() {
    let file = tempfile::NamedTempFile::new().unwrap();
    corelane_fuzz::bytes(&[MANIFESTS], |input| {
        std::fs::write(&file, input).unwrap();
        if let Err(error) = manifests::load(&[file.path().into()]) {
            assert!(!error.problem.contains(char::is_control));
        }
    });
}

#[test]
fn policy() {
    let example = json!({
        "egress": {"allow": [{"address": "fd00::/8", "ports": [1]}], "private": ["1.2.3.0/24"]},
        "registries": ["*.a.b:1/c"],
        "limits": {"functionMemory": "1Gi"},
        "queue": {"maxWait": "1m"},
    });
    text(&[example.to_string()], |input| {
        let value = serde_json::from_str(input).unwrap_or_default();
        let Ok(spec) = FunctionPolicySpec::parse(&value) else {
            return;
        };
        let policy = spec.resolve(|_| Vec::new());
        policy.egress.private_ranges();
        let received: NodePolicy = serde_json::from_value(json!(policy)).unwrap();
        assert_eq!(received, policy);
    });
}

fn resolve(spec: &Value, key: &str, value: &str) -> Option<Revision> {
    let declared = Declared::parse(&ObjectMeta::default(), spec).ok()?;
    let secret = Source {
        data: [(key.to_owned(), value.into())].into(),
        salt: None,
    };
    declared.resolve(&|_| Some(&secret)).ok()
}

#[test]
fn pull_secret() {
    let examples = [
        "r.example/a\0{\"auths\": {\"https://*.example/v2/a\": {\"auth\": \"YTpi\"}}}",
        "app\0{\"auths\": {\"index.docker.io\": {\"username\": \"a\", \"password\": \"b\"}}}",
    ];
    text(&examples, |input| {
        let [image, config] = fields(input);
        let spec = json!({"image": image, "imagePullSecrets": [{"name": "a"}]});
        resolve(&spec, ".dockerconfigjson", config);
    });
}

#[test]
fn variables_and_masking() {
    text(&["$(A)$$($(B)\0hunter2-hunter2\0a hunter2-h"], |input| {
        let [argument, secret, log] = fields(input);
        let from = [json!({"secretRef": {"name": "a"}})];
        let spec = json!({"image": "a", "args": [argument], "envFrom": from});
        let Some(revision) = resolve(&spec, "A", secret) else {
            return;
        };
        assert!(argument.contains('$') || revision.args == [argument]);
        let masked = revision.mask(log);
        let mut lines = secret.lines().map(str::trim);
        assert!(lines.all(|line| line.len() < 4 || line.contains('*') || !masked.contains(line)));
    });
}

#[test]
fn registry_entry() {
    text(&["ghcr.io/a\0ghcr.io/a/b:1", "*.a:1\0b.a:1/c"], |input| {
        let [entry, image] = fields(input);
        let entries = [entry.to_owned()];
        let of_host = registry::host_listing(Some(&entries), registry::split(image).0);
        let of_image = registry::image_listing(Some(&entries), image);
        assert!(of_image == Listing::Absent || of_image == of_host);
    });
}

#[test]
fn host_name() {
    text(&["fn.example\0A.b.FN.example."], |input| {
        let [domain, host] = fields(input);
        let domain = domain.parse::<crate::Domain>().ok();
        if let Some(labels) = domain.and_then(|domain| domain.labels_before(host)) {
            assert!(host.to_ascii_lowercase().starts_with(&(labels + ".")));
        }
    });
}
