use std::time::Duration;

use proptest::prelude::*;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    cache::Cache,
    config::{self, Provider},
    pattern::{closest_first, matches},
    plugin,
};

const VERSION: &str = "credentialprovider.kubelet.k8s.io/v1";

fn with(mut base: Value, changes: Value) -> Value {
    let changes = changes.as_object().unwrap().clone();
    base.as_object_mut().unwrap().extend(changes);
    base
}

fn provider(changes: Value) -> Result<Provider, String> {
    let base = json!({
        "name": "p", "apiVersion": VERSION, "matchImages": ["*.io"], "defaultCacheDuration": "10m",
    });
    let document = json!({"kind": "CredentialProviderConfig", "providers": [with(base, changes)]});
    Ok(config::parse(document)?.remove(0))
}

fn answer(changes: Value) -> Result<plugin::Answer, String> {
    let base = json!({
        "apiVersion": VERSION, "kind": "CredentialProviderResponse", "cacheKeyType": "Image",
        "auth": {"a.io": {"username": "u", "password": "hunter2"}},
    });
    let output = with(base, changes).to_string();
    plugin::parse(&provider(json!({})).unwrap(), output.as_bytes())
}

#[test]
fn patterns_match_as_the_kubelets_do() {
    for (pattern, repository, expected) in [
        (
            "*.dkr.ecr.*.example.com",
            "1.dkr.ecr.eu.example.com/a",
            true,
        ),
        ("*.example.com", "a.b.example.com/app", false),
        ("*.example.com", "example.com/app", false),
        ("app*.example.*", "app-1.example.io/app", true),
        ("a*a.io", "a.io/app", false),
        ("a*b*c.io", "axxbxc.io/app", true),
        ("a*b*c.io", "axc.io/app", false),
        ("a.io", "a.io:5000/app", false),
        ("a.io:5000/team", "a.io:5000/team/app", true),
        ("a.io/team", "a.io/other/app", false),
        ("a.io", "b.io/a.io", false),
        ("https://index.docker.io/v1/", "docker.io/library/a", true),
    ] {
        assert_eq!(matches(pattern, repository), expected, "{pattern}");
    }
}

#[test]
fn the_closest_credentials_are_tried_first() {
    let scoped = ["*.io", "a.io", "b.io", "a.io/team"].map(|it| (it.to_owned(), it));
    let order = closest_first(scoped.into(), "a.io/team/app");
    assert_eq!(order, ["a.io/team", "a.io", "*.io"]);
}

#[test]
fn an_answer_is_kept_for_its_scope_and_time() {
    let kept = |changes, repository, seconds| {
        let (mut cache, now) = (Cache::default(), Instant::now());
        cache.keep("a.io/app", answer(changes).unwrap(), now);
        let later = now + Duration::from_secs(seconds);
        cache.get(repository, later).is_some()
    };
    assert!(kept(json!({}), "a.io/app", 599));
    assert!(!kept(json!({}), "a.io/app", 600));
    assert!(!kept(json!({}), "a.io/other", 0));
    assert!(kept(json!({"cacheDuration": "6h0m0s"}), "a.io/app", 601));
    assert!(!kept(json!({"cacheDuration": "0s"}), "a.io/app", 0));
    assert!(kept(json!({"cacheKeyType": "Registry"}), "a.io/other", 0));
    assert!(!kept(json!({"cacheKeyType": "Registry"}), "b.io/app", 0));
    assert!(kept(json!({"cacheKeyType": "Global"}), "b.io/app", 0));
}

#[test]
fn a_bad_answer_is_refused_without_being_quoted() {
    for changes in [
        json!({"kind": "hunter2"}),
        json!({"apiVersion": "hunter2"}),
        json!({"cacheKeyType": "hunter2"}),
        json!({"auth": "hunter2"}),
    ] {
        assert!(!answer(changes).err().unwrap().contains("hunter2"));
    }
}

#[test]
fn a_bad_provider_is_refused_by_its_cause() {
    for (changes, cause) in [
        (json!({"name": "../sh"}), "named as its file"),
        (json!({"apiVersion": "v1"}), "must have the apiVersion"),
        (json!({"defaultCacheDuration": "soon"}), "not a duration"),
    ] {
        assert!(provider(changes).err().unwrap().contains(cause));
    }
}

#[test]
fn a_provider_that_needs_a_pods_token_is_passed_over() {
    let serves = |required| {
        let changes = json!({"tokenAttributes": {"requireServiceAccount": required}});
        provider(changes).unwrap().serves("a.io/app")
    };
    assert!(serves(false) && !serves(true));
}

proptest! {
    #![proptest_config(corelane_fuzz::seeded!())]

    #[test]
    fn a_glob_never_spans_a_dot_or_reaches_into_the_path(
        pattern in "[ab*.]{0,8}", host in "[ab.]{1,8}", path in "[ab./]{0,8}",
    ) {
        let matched = matches(&pattern, &format!("{host}/{path}"));
        prop_assert_eq!(matched, matches(&pattern, &host));
        prop_assert!(!matched || pattern.matches('.').count() == host.matches('.').count());
        let with_globs = host.replace('a', "*");
        prop_assert!(matches(&with_globs, &host));
    }
}
