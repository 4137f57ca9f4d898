use std::collections::{BTreeMap, HashMap};

use proptest::prelude::*;
use serde_json::json;

use super::{expand::expand, resolver::MAX_INPUTS, *};

fn source(data: &[(&str, &str)]) -> Source {
    let data = data.iter().map(|&(key, value)| (key.into(), value.into()));
    Source {
        data: data.collect(),
        salt: None,
    }
}

/// With `secret` as the Secret `s`, beside a ConfigMap `c`.
fn resolve_with(mut spec: Value, secret: Source) -> Result<Revision, Invalid> {
    let metadata = ObjectMeta {
        namespace: Some("ns".into()),
        name: Some("f".into()),
        ..ObjectMeta::default()
    };
    spec.as_object_mut()
        .unwrap()
        .entry("image")
        .or_insert("app".into());
    let config = source(&[("A", "from-config"), ("PORT", "1")]);
    let sources = HashMap::from([
        (SourceRef::new(SourceKind::Secret, "ns", "s"), secret),
        (SourceRef::new(SourceKind::ConfigMap, "ns", "c"), config),
    ]);
    let declared = Declared::parse(&metadata, &spec)?;
    declared.resolve(&|wanted| {
        assert!(declared.references().contains(wanted));
        sources.get(wanted)
    })
}

fn resolve(spec: Value) -> Result<Revision, Invalid> {
    resolve_with(
        spec,
        source(&[("A", "hunter2"), ("B", "line one\nline two")]),
    )
}

#[test]
fn later_sources_win_and_variables_expand_in_order() {
    let revision = resolve(json!({
        "envFrom": [{"secretRef": {"name": "s"}}, {"configMapRef": {"name": "c"}}],
        "env": [
            {"name": "B", "value": "$(A) $(C) $$(A)"},
            {"name": "C", "valueFrom": {"secretKeyRef": {"name": "s", "key": "A"}}},
            {"name": "D", "valueFrom": {"secretKeyRef": {"name": "s", "key": "X", "optional": true}}},
        ],
        "args": ["--port=$(PORT)", "$(C)", "$(", "$5"],
    }))
    .unwrap();
    let env = json!({"A": "from-config", "B": "from-config $(C) $(A)", "C": "hunter2"});
    assert_eq!(json!(revision.env), env);
    assert_eq!(revision.args, ["--port=8080", "hunter2", "$(", "$5"]);
}

#[test]
fn mounts_hold_all_keys_or_the_chosen_ones() {
    let revision = resolve(json!({"mounts": [
        {"path": "/all", "configMap": {"name": "c"}},
        {"path": "/one", "secret": {"name": "s", "items": [{"key": "A", "path": "a.txt"}]}},
        {"path": "/none", "secret": {"name": "missing", "optional": true}},
    ]}))
    .unwrap();
    let names = |i: usize| revision.mounts[i].files.keys().cloned().collect::<Vec<_>>();
    assert_eq!(
        [names(0).join(" "), names(1).join(" "), names(2).join(" ")],
        ["A PORT", "a.txt", ""]
    );
    assert_eq!(revision.mounts[1].files["a.txt"], b"hunter2");
    assert_eq!(
        serde_json::from_value::<Revision>(json!(revision)).unwrap(),
        revision
    );
}

#[test]
fn errors_name_the_field_and_never_a_value() {
    let key_ref = |key| json!({"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": key}}}]});
    let error = resolve(key_ref("X")).unwrap_err().to_string();
    assert_eq!(error, "spec.env[0]: the Secret s has no key X");
    let error = resolve_with(key_ref("A"), source(&[("A", "hunter2\0")])).unwrap_err();
    assert_eq!(error.message, "the value for A is binary: mount it instead");
}

#[test]
fn only_secrets_are_masked_or_hidden_from_debug() {
    let revision = resolve(json!({
        "envFrom": [{"configMapRef": {"name": "c"}}],
        "mounts": [{"path": "/s", "secret": {"name": "s"}}],
    }))
    .unwrap();
    assert_eq!(
        revision.mask("hunter2 from-config > line two"),
        "*** from-config > ***"
    );
    assert!(!format!("{revision:?} {:?}", revision.mounts).contains("hunter2"));
}

#[test]
fn the_id_follows_what_a_sandbox_depends_on() {
    let id = |spec| resolve(spec).unwrap().id;
    assert_eq!(
        id(json!({})),
        "08abd924e4ea35e4c2a33e2dfe5d0950",
        "an upgrade would roll out every function"
    );
    assert_eq!(id(json!({})), id(json!({"timeout": "1s", "minWarm": 3})));
    assert_ne!(id(json!({})), id(json!({"memory": "1Gi"})));
    assert_ne!(id(json!({"command": ["a"]})), id(json!({"args": ["a"]})));

    let with = |value, salt: &str| {
        let secret = Source {
            salt: Some(salt.into()),
            ..source(&[("A", value)])
        };
        resolve_with(json!({"envFrom": [{"secretRef": {"name": "s"}}]}), secret)
            .unwrap()
            .id
    };
    assert_ne!(with("1", "uid"), with("2", "uid"));
    assert_ne!(with("1", "uid"), with("1", "other"));
}

#[test]
fn a_function_with_every_field_keeps_the_id_that_the_first_release_gave_it() {
    let spec = json!({
        "protocol": "OpenWhisk",
        "openWhisk": {"main": "m", "code": {"name": "c", "key": "A"}},
        "command": ["a"],
        "args": ["$(A)"],
        "env": [{"name": "C", "value": "c"}],
        "envFrom": [{"secretRef": {"name": "s"}}],
        "mounts": [
            {"path": "/s", "secret": {"name": "s"}},
            {"path": "/t", "serviceAccountToken": {"audience": "t"}},
        ],
        "serviceAccountName": "account",
        "memory": "1Gi",
        "readinessPath": "/ready",
        "startupTimeout": "1500ms",
        "concurrency": 4,
        "whenIdle": "Throttled",
    });
    assert_eq!(
        resolve(spec).unwrap().id,
        "f63a0d029a2695339a87f328029eed94"
    );
}

#[test]
fn a_variable_that_doubles_itself_is_refused() {
    let mut env = vec![json!({"name": "A", "value": "x"})];
    env.resize(100, json!({"name": "A", "value": "$(A)$(A)"}));
    assert_eq!(resolve(json!({"env": env})).unwrap_err().message, TOO_LARGE);
}

#[test]
fn what_linux_would_not_execute_is_refused_wherever_it_came_from() {
    let from_secret =
        json!({"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "A"}}});
    let secret = |size| source(&[("A", &"x".repeat(size))]);
    let most = (128 << 10) - "A=\0".len();
    for spec in [
        json!({"env": [from_secret]}),
        json!({"envFrom": [{"secretRef": {"name": "s"}}]}),
    ] {
        resolve_with(spec.clone(), secret(most)).unwrap();
        let message = resolve_with(spec, secret(most + 1)).unwrap_err().message;
        assert!(message.contains("variable A") && message.contains("128Ki"));
        assert!(!message.contains("xx"));
    }
    let doubled = json!({"env": [from_secret], "command": ["app"], "args": ["$(A)$(A)"]});
    let message = resolve_with(doubled, secret(most)).unwrap_err().message;
    assert!(message.contains("word 2") && message.contains("128Ki"));
    let replaced = json!({"env": [from_secret, {"name": "A", "value": "short"}]});
    resolve_with(replaced, secret(200 << 10)).unwrap();
}

#[test]
fn files_fit_up_to_the_stated_limit() {
    let spec = json!({"mounts": [{"path": "/s", "secret": {"name": "s"}}]});
    let mount = |size| resolve_with(spec.clone(), source(&[("A", &"x".repeat(size))]));
    assert!(json!(mount(MAX_INPUTS - 1).unwrap()).to_string().len() < 1 << 20);
    assert!(mount(MAX_INPUTS).is_err());
}

#[test]
fn the_closest_credentials_are_used_and_no_others() {
    let scopes = [
        "https://index.docker.io/v1/",
        "r.io",
        "r.io/team",
        "r.io:5000",
        "*.cloud.io",
    ];
    let auths: BTreeMap<_, _> = scopes
        .map(|it| (it, json!({"username": it, "password": "p"})))
        .into();
    let secret = source(&[(".dockerconfigjson", &json!({"auths": auths}).to_string())]);
    for (image, scope) in [
        ("nginx", Some(scopes[0])),
        ("docker.io/team/app", Some(scopes[0])),
        ("r.io/teammate/app", Some("r.io")),
        ("r.io/team/app:1", Some("r.io/team")),
        ("r.io:5000/app", Some("r.io:5000")),
        ("eu.cloud.io/app", Some("*.cloud.io")),
        ("a.eu.cloud.io/app", None),
        ("r.io.example.com/app", None),
    ] {
        let spec = json!({"image": image, "imagePullSecrets": [{"name": "s"}]});
        let auth = resolve_with(spec, secret.clone()).unwrap().auth;
        assert_eq!(auth.map(|auth| auth.username).as_deref(), scope, "{image}");
    }
}

#[test]
fn credentials_may_be_encoded_or_in_the_old_form() {
    let old = source(&[(".dockercfg", r#"{"docker.io": {"auth": "dTpwOnE="}}"#)]);
    let auth = pull_secret::find(&old, "app").unwrap().unwrap();
    assert_eq!((&*auth.username, &*auth.password), ("u", "p:q"));
    assert!(pull_secret::find(&source(&[(".dockerconfigjson", "{")]), "app").is_err());
}

proptest! {
    #![proptest_config(corelane_fuzz::seeded!())]

    #[test]
    fn escaped_text_expands_to_itself(text in "[$()Aé]{0,12}") {
        let expanded = expand(&text.replace('$', "$$"), |_| Some("value"), usize::MAX);
        prop_assert_eq!(expanded, Some(text));
    }

    #[test]
    fn expansion_keeps_to_its_limit(text in "[$()Aé]{0,12}", limit in 0..20usize) {
        let expand = |limit| expand(&text, |name| (name == "A").then_some("value"), limit);
        prop_assert_eq!(expand(limit), expand(usize::MAX).filter(|whole| whole.len() <= limit));
    }

    #[test]
    fn credentials_go_to_no_other_host(scope in "[a.:/*é]{0,8}(/v1)?", host in "[ab]\\.[ab]") {
        let config = json!({"auths": {&scope: {"username": "u"}}}).to_string();
        let found = pull_secret::find(&source(&[(".dockerconfigjson", &config)]), &format!("{host}/a"));
        prop_assert!(found.unwrap().is_none() || scope.contains('*') || scope.contains(&host));
    }
}
