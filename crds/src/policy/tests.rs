use corelane_model::{NodePolicy, Reach, Revision};
use serde_json::{Value, json};

use crate::FunctionPolicySpec;

fn policy(spec: &Value) -> NodePolicy {
    let spec = FunctionPolicySpec::parse(spec).unwrap();
    spec.resolve(|_| Vec::new())
}

fn revision(namespace: &str, image: &str, memory: u64) -> Revision {
    Revision {
        namespace: namespace.into(),
        image: image.into(),
        memory,
        ..Revision::default()
    }
}

#[test]
fn a_refusal_names_the_field_that_makes_it() {
    let policy = policy(&json!({
        "namespaces": ["media"],
        "registries": ["r.example"],
        "limits": {"functionMemory": "1Gi"},
    }));
    let refusal = |namespace, image, memory| policy.refusal(&revision(namespace, image, memory));
    assert_eq!(refusal("media", "r.example/a", 1 << 30), None);
    for (refusal, field) in [
        (refusal("other", "r.example/a", 1), "namespaces"),
        (refusal("media", "a", 1), "registries"),
        (refusal("media", "r.example/a", 2 << 30), "functionMemory"),
    ] {
        assert!(refusal.unwrap().contains(field), "{field}");
    }
}

#[test]
fn an_empty_list_admits_nothing() {
    for spec in [json!({"namespaces": []}), json!({"registries": []})] {
        assert!(!policy(&spec).admits(&revision("a", "app", 1)), "{spec}");
    }
}

#[test]
fn registries_match_whole_labels_and_path_segments() {
    let entries = ["ghcr.io/acme", "*.r.example:5000", "docker.io/library"];
    let policy = policy(&json!({"registries": entries}));
    let admitted = "ghcr.io/acme/a ghcr.io/acme:1 GHCR.io/acme/a eu.r.example:5000/a \
        python:3 index.docker.io/library/python oci:/a/layout";
    let refused = "ghcr.io/acme2/a ghcr.io.example/acme/a ghcr.io:1/acme/a r.example:5000/a \
        a.b.r.example:5000/a eu.r.example/a acme/python Library/python";
    for (images, expected) in [(admitted, true), (refused, false)] {
        for image in images.split_whitespace() {
            assert_eq!(policy.admits(&revision("a", image, 1)), expected, "{image}");
        }
    }
}

#[test]
fn an_ipv4_address_is_judged_the_same_inside_an_ipv6_one() {
    let egress = policy(&json!({"egress": {"private": ["198.51.100.0/24"]}})).egress;
    for (address, expected) in [
        ("127.0.0.1", Reach::Closed),
        ("169.254.9.9", Reach::Closed),
        ("10.1.2.3", Reach::Private),
        ("198.51.100.7", Reach::Private),
        ("203.0.113.7", Reach::Public),
    ] {
        for prefix in ["", "::ffff:", "64:ff9b::"] {
            let address = format!("{prefix}{address}").parse().unwrap();
            assert_eq!(egress.reach(address), expected, "{address}");
        }
    }
    let reach = |address: &str| egress.reach(address.parse().unwrap());
    assert_eq!(
        ["::1", "fe80::1", "fd12::1", "2001:db8::1"].map(reach),
        [Reach::Closed, Reach::Closed, Reach::Private, Reach::Public]
    );
}
