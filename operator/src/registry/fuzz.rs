use corelane_fuzz::{bytes, text};
use corelane_model::registry::{DOCKER_HUB, split};
use reqwest::Url;

use super::{
    manifest::{Part, is_digest, parts_of},
    parse,
};

#[test]
fn image_reference() {
    let pinned = format!("r.example:5000/a/b:1@sha256:{}", "a".repeat(64));
    text(&["python:3", "localhost/a", &pinned], |input| {
        let Ok(image) = parse(input) else {
            return;
        };
        let (host, path) = (image.resolve_registry(), image.repository());
        assert!(host == split(input).0 || split(input).0 == DOCKER_HUB);
        let tag = image.tag().unwrap_or("latest");
        if let Ok(url) = Url::parse(&format!("https://{host}/v2/{path}/manifests/{tag}")) {
            assert!(url.username().is_empty() && url.query().is_none());
            assert!(url.path().starts_with("/v2/") && url.path().contains("/manifests/"));
        }
    });
}

#[test]
fn image_manifest() {
    let digest = format!(r#""digest":"sha256:{}""#, "a".repeat(64));
    let index = format!(r#"{{"manifests":[{{{digest},"platform":{{"os":"linux"}}}}]}}"#);
    let manifest = format!(r#"{{"config":{{{digest}}},"layers":[]}}"#);
    bytes(&[index, manifest], |input| {
        for Part::Manifest(digest) | Part::Config(digest) in parts_of(input).unwrap_or_default() {
            assert!(is_digest(&digest));
        }
    });
}
