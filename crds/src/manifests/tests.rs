use std::{fs, time::Duration};

use corelane_model::Strategy;
use proptest::prelude::*;
use tempfile::TempDir;

use super::*;

const SAMPLE: &str = "\
apiVersion: corelane.dev/v1alpha1
kind: FunctionPolicy
metadata: {name: default}
spec:
  strategy: SEPT
  queue: {maxWait: 10s}
  egress: {allow: [{address: 10.1.2.3}]}
---
apiVersion: corelane.dev/v1alpha1
kind: Function
metadata: {name: thumbnail, namespace: media}
spec:
  image: oci:images/thumbnail
  memory: 64Mi
  envFrom:
    - secretRef: {name: keys}
---
apiVersion: v1
kind: Secret
metadata: {name: keys, namespace: media}
data: {A: aGk=}
stringData:
  B: |
    café
";

fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, bytes) in files {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    folder
}

fn load_text(text: &str) -> Result<Manifests, Error> {
    load(&[folder(&[("a.yaml", text.as_bytes())]).path().into()])
}

fn problem(from: &str, to: &str) -> String {
    assert!(SAMPLE.contains(from));
    load_text(&SAMPLE.replace(from, to)).unwrap_err().problem
}

#[test]
fn reads_the_sample() {
    let folder = folder(&[
        ("a.YML", SAMPLE.as_bytes()),
        (".#a.yaml", b"["),
        ("a.txt", b"["),
    ]);
    let loaded = load(&[folder.path().into(), folder.path().join("a.YML")]).unwrap();
    let policy = NodePolicy {
        strategy: Strategy::Sept,
        max_wait: Duration::from_secs(10),
        egress: corelane_model::EgressPolicy {
            allow: vec![corelane_model::Opening {
                ranges: ["10.1.2.3/32".parse().unwrap()].into(),
                ..Default::default()
            }],
            ..Default::default()
        },
        ..NodePolicy::default()
    };
    assert_eq!((loaded.policy, loaded.notes), (policy, vec![]));
    let [function] = &loaded.functions[..] else {
        panic!("{:?}", loaded.functions)
    };
    assert_eq!(function.key(), "media/thumbnail");
    assert_eq!(
        function.image,
        format!("oci:{}/images/thumbnail", folder.path().display())
    );
    assert_eq!(
        (function.memory, function.timeout.as_secs()),
        (64 << 20, 60)
    );
    assert_eq!([&function.env["A"], &function.env["B"]], ["hi", "café\n"]);
}

#[test]
fn reads_it_as_people_save_it() {
    let utf16 = format!("\u{feff}{SAMPLE}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let windows = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"));
    let padded = format!("# Functions\n\n---\n---\n{SAMPLE}---\n\n");
    let folder = folder(&[("clean", SAMPLE.as_bytes())]);
    let clean = load(&[folder.path().join("clean")]).unwrap();
    for bytes in [utf16, windows.into_bytes(), padded.into_bytes()] {
        fs::write(folder.path().join("saved"), bytes).unwrap();
        assert_eq!(load(&[folder.path().join("saved")]).as_ref(), Ok(&clean));
    }
}

#[test]
fn a_mistake_is_named_with_what_is_allowed() {
    for (from, to, expected) in [
        (
            "64Mi",
            "64MB",
            "Function media/thumbnail: spec.memory: \"64MB\" must be a size",
        ),
        (
            "SEPT",
            "SJF",
            "spec.strategy: \"SJF\" is not a strategy: use one of",
        ),
        (
            "kind: Function\n",
            "kind: function\n",
            "document 2: kind: \"function\" must be one of",
        ),
        (
            "corelane.dev/v1alpha1",
            "corelane.io/v1",
            "must be corelane.dev/v1alpha1",
        ),
        (
            "name: thumbnail",
            "name: a.b",
            "metadata.name: \"a.b\" must be lower-case",
        ),
        (
            "namespace: media",
            "namespce: media",
            "metadata.namespce: unknown field",
        ),
        ("  memory", "memory", "line 15"),
        (
            "  memory: 64Mi",
            "  memory: 64Mi\n  memory: 1Gi",
            "duplicate",
        ),
        (
            "keys, namespace: media",
            "keys",
            "the Secret media/keys does not exist",
        ),
        (
            "stringData",
            "stringdata",
            "expected one of `data`, `stringData`",
        ),
    ] {
        let problem = problem(from, to);
        assert!(problem.contains(expected), "{problem}");
    }
}

#[test]
fn no_error_quotes_a_secret() {
    for value in [
        "12345678",
        "'12345678!'",
        "[12345678",
        "*12345678",
        "!!int x12345678",
        "12345678e999",
        "12345678000000000000000000000",
    ] {
        let problem = problem("aGk=", value);
        assert!(!problem.contains("12345678"), "{problem}");
    }
}

#[test]
fn a_second_definition_names_both_files() {
    let folder = folder(&[("a.yaml", SAMPLE.as_bytes()), ("b.yaml", SAMPLE.as_bytes())]);
    let error = load(&[folder.path().into()]).unwrap_err().to_string();
    assert!(
        error.contains("b.yaml: FunctionPolicy default is already defined in"),
        "{error}"
    );
    assert!(error.ends_with("a.yaml"));
}

#[test]
fn what_needs_a_cluster_is_noted() {
    let policy = "apiVersion: corelane.dev/v1alpha1, kind: FunctionPolicy";
    let loaded = load_text(&format!(
        "{{apiVersion: v1, kind: List, items: [
            {{apiVersion: v1, kind: Namespace, metadata: {{name: media}}}},
            {{{policy}, metadata: {{name: default}}}},
            {{{policy}, metadata: {{name: gpu}}, spec: {{nodeSelector: {{a: b}}}}}},
            {{{policy}, metadata: {{name: mine}},
              spec: {{historySize: 3, egress: {{allow: [{{service: {{namespace: a, name: b}}}}]}}}}}}]}}"
    ))
    .unwrap();
    assert_eq!(
        (loaded.policy.history_size, loaded.policy.egress.allow),
        (3, vec![])
    );
    let expected = [
        "(Namespace)",
        "mine comes first",
        "has a nodeSelector",
        "Service a/b",
    ];
    assert_eq!(loaded.notes.len(), expected.len());
    assert!(
        loaded
            .notes
            .iter()
            .zip(expected)
            .all(|(note, words)| note.contains(words))
    );
}

#[test]
fn input_past_a_limit_is_refused() {
    let laughs = (1..12).map(|i| format!("a{i}: &a{i} [{}]\n", format!("*a{},", i - 1).repeat(9)));
    let long = "x".repeat(1 << 20);
    for (text, expected) in [
        ("#".repeat(17 << 20), "may hold 16Mi"),
        ("[".repeat(100) + &"]".repeat(100), "nest 32 deep"),
        ("- ".repeat(100_000), "nest 32 deep"),
        (
            format!("a0: &a0 x\n{}", laughs.collect::<String>()),
            "aliases expanded",
        ),
        (
            format!("a: &a {long}\nb: [{}]", "*a,".repeat(10_000)),
            "aliases expanded",
        ),
    ] {
        let problem = load_text(&text).unwrap_err().problem;
        assert!(problem.contains(expected), "{problem}");
    }
}

proptest! {
    #![proptest_config(corelane_fuzz::seeded!())]

    #[test]
    fn a_damaged_file_loads_or_gives_one_line(
        at in 0..SAMPLE.len(),
        removed in 0..6usize,
        inserted in "[-:\\[\\]{}&*!|>'\"#\n\t a0é]{0,3}",
    ) {
        let mut text = SAMPLE.to_owned();
        let range = SAMPLE.floor_char_boundary(at)..SAMPLE.ceil_char_boundary(at + removed);
        text.replace_range(range, &inserted);
        match load_text(&text) {
            Ok(loaded) => prop_assert!(loaded.functions.len() <= 1),
            Err(error) => prop_assert!(error.file.ends_with("a.yaml") && !error.problem.contains('\n')),
        }
    }
}
