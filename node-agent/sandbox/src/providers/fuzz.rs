use corelane_fuzz::{fields, text};
use serde_json::json;

use super::{config, pattern, plugin};

#[test]
fn provider_pattern() {
    text(&["https://a*b*.io:1/c\0axb.io:1/c/d"], |input| {
        let [glob, repository] = fields(input);
        let is_plain = !input.contains(['*', ':', '/']) && !input.contains("docker.io");
        let matches = pattern::matches(glob, repository);
        assert!(!is_plain || matches == (glob == repository));
    });
}

#[test]
fn provider_config_and_answer() {
    let version = "credentialprovider.kubelet.k8s.io/v1";
    let provider = json!({
        "name": "p", "apiVersion": version, "matchImages": ["*.io"], "defaultCacheDuration": "1m",
    });
    let file = json!({"kind": "CredentialProviderConfig", "providers": [provider]});
    let answer = json!({
        "apiVersion": version, "kind": "CredentialProviderResponse", "cacheKeyType": "Image",
        "cacheDuration": "1h", "auth": {"a.io": {"username": "u", "password": "p"}},
    });
    text(&[format!("{file}\0{answer}")], |input| {
        let [file, answer] = fields(input);
        let providers = config::parse(serde_json::from_str(file).unwrap_or_default());
        for provider in providers.unwrap_or_default() {
            assert!(plugin::parse(&provider, answer.as_bytes()).is_err() || !answer.is_empty());
        }
    });
}
