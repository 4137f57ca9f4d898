use serde_json::{Value, json};

use super::world::{World, function};

fn with_token(audience: &str) -> Value {
    json!({"mounts": [{"path": "/token", "serviceAccountToken": {"audience": audience}}]})
}

fn tokens(world: &World, node: &str) -> Vec<String> {
    let deployment = world.agents[node].functions.get("ns/f");
    let tokens = deployment.iter().flat_map(|it| &it.tokens);
    tokens.map(|token| token.value.clone()).collect()
}

#[test]
fn a_token_is_renewed_in_the_same_revision_and_reaches_only_nodes_that_serve_it() {
    let mut world = World::with_agents(&["a"]);
    let closed = json!({"nodeSelector": {"pool": "closed"}, "namespaces": ["other"]});
    world.set_policy("closed", Some(closed));
    world.join("closed", &[("pool", "closed")]);
    world.apply("f", with_token("x"));
    world.wait(1799);
    let (revision, writes) = (world.stable("a", "f").cloned(), world.writes);
    assert_eq!(tokens(&world, "a"), ["issued-x-1"]);
    world.wait(1);
    assert_eq!(tokens(&world, "a"), ["issued-x-2"]);
    assert_eq!(world.stable("a", "f"), revision.as_ref());
    assert_eq!(world.writes, writes);
    assert!(tokens(&world, "closed").is_empty());
    assert!(!json!(world.saved).to_string().contains("issued"));
}

#[test]
fn a_token_that_no_revision_needs_is_not_renewed() {
    let mut world = World::with_agents(&["a"]);
    world.apply("f", with_token("x"));
    world.apply("f", with_token("y"));
    world.wait(1800);
    assert_eq!(tokens(&world, "a"), ["issued-y-3"]);
    world.delete("f");
    world.wait(9000);
    assert_eq!(world.token_requests, 3);
}

#[test]
fn a_function_stays_available_until_a_token_that_cannot_be_renewed_expires() {
    let mut world = World::with_agents(&["a"]);
    let available = |world: &World| world.status(&function("f"))["conditions"][1]["status"].clone();
    world.apply("f", with_token("x"));
    world.refuses_tokens = true;
    world.wait(1900);
    assert_eq!(world.ready("f"), "TokenUnavailable");
    assert_eq!(available(&world), "True");
    world.wait(1800);
    assert_eq!(available(&world), "False");
    world.refuses_tokens = false;
    world.wait(60);
    assert_eq!(world.ready("f"), "Started");
}

#[test]
fn a_node_pins_a_tag_as_soon_as_its_policy_lends_credentials() {
    let mut world = World::with_agents(&["a"]);
    let lend =
        |to| Some(json!({"credentialProviders": [{"registries": ["*"], "namespaces": [to]}]}));
    world.digest = None;
    world.set_policy("default", lend("other"));
    world.apply("f", json!({}));
    world.wait(600);
    assert_eq!(world.ready("f"), "ImagePullFailed");
    world.set_policy("default", lend("ns"));
    let image = &world.stable("a", "f").unwrap().image;
    assert_eq!(*image, format!("app@sha256:{:064}", 0));
}
