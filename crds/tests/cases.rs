use std::{collections::BTreeMap, fs};

use corelane_crds::manifests::{self, Manifests};
use serde::Deserialize;

const SOURCES: &str = "
--- {apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: v}}
--- {apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {k: v}}
";

#[derive(Deserialize)]
struct Cases {
    accepted: Vec<String>,
    refused: BTreeMap<String, Vec<String>>,
}

fn load(kind: &str, spec: &str) -> Result<Manifests, String> {
    let image = match kind == "Function" && !spec.starts_with("image:") {
        true => "image: app, ",
        false => "",
    };
    let head = format!("apiVersion: corelane.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: a}}");
    let file = tempfile::NamedTempFile::new().map_err(|error| error.to_string())?;
    let text = format!("{head}\nspec: {{{image}{spec}}}{SOURCES}");
    fs::write(&file, text).map_err(|error| error.to_string())?;
    manifests::load(&[file.path().into()]).map_err(|error| error.problem)
}

#[test]
fn the_loader_judges_every_case_as_listed() {
    let all: BTreeMap<String, Cases> = serde_saphyr::from_str(include_str!("cases.yaml")).unwrap();
    let mut wrong = Vec::new();
    for (kind, cases) in all {
        for spec in cases.accepted {
            wrong.extend(
                load(&kind, &spec)
                    .err()
                    .map(|error| format!("{spec}: {error}")),
            );
        }
        for (field, specs) in cases.refused {
            for spec in specs {
                match load(&kind, &spec) {
                    Err(error) if error.contains(&field) => {}
                    other => wrong.push(format!("{spec}: {other:?}")),
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
