use std::fs;

use proptest::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const INDEX: &str = "application/vnd.oci.image.index.v1+json";

struct Layout(TempDir);

impl Layout {
    fn new() -> Self {
        let dir = TempDir::new().unwrap();
        fs::create_dir_all(dir.path().join("blobs/sha256")).unwrap();
        Self(dir)
    }

    fn blob(&self, kind: &str, document: Value) -> Value {
        let text = document.to_string();
        let hash = sha256(text.as_bytes());
        fs::write(self.0.path().join("blobs/sha256").join(&hash), &text).unwrap();
        json!({"mediaType": kind, "digest": format!("sha256:{hash}"), "size": text.len()})
    }

    /// Its `USER` tells it from other images.
    fn image(&self, user: &str, architecture: impl ToString) -> Value {
        let config = json!({
            "architecture": architecture.to_string(),
            "config": {"User": user},
            "rootfs": {"diff_ids": ["sha256:0"]},
        });
        let (config, layer) = (self.blob("config", config), self.blob("layer", json!(0)));
        let manifest = json!({"schemaVersion": 2, "config": config, "layers": [layer]});
        self.blob(MANIFEST, manifest)
    }

    fn read(&self, index: impl AsRef<[u8]>) -> Result<String, String> {
        fs::write(self.0.path().join("index.json"), index).unwrap();
        let image = read(self.0.path()).map_err(|error| error.to_string())?;
        Ok(image.config.user().to_owned())
    }
}

fn index(entries: &[&Value]) -> Value {
    json!({"schemaVersion": 2, "manifests": entries})
}

#[test]
fn finds_this_platform_in_a_nested_index() {
    let layout = Layout::new();
    let mut ours = layout.image("ours", Arch::default());
    ours["platform"] = json!({"os": "linux", "architecture": Arch::default()});
    let mut attestation = layout.image("other", "unknown");
    attestation["platform"] = json!({"os": "unknown", "architecture": "unknown"});
    let nested = layout.blob(INDEX, index(&[&attestation, &ours]));
    let two_tags = index(&[&nested, &nested]);
    assert_eq!(
        layout.read(format!("\u{feff}{two_tags}\r\n")).unwrap(),
        "ours"
    );
}

#[test]
fn each_fault_is_named() {
    let layout = Layout::new();
    let [one, two] = ["one", "two"].map(|user| layout.image(user, Arch::default()));
    let foreign = layout.image("one", "mips");
    let deep =
        (0..MAX_INDEX_DEPTH).fold(one.clone(), |entry, _| layout.blob(INDEX, index(&[&entry])));
    let damaged = layout.image("damaged", Arch::default());
    let descriptor = serde_json::from_value(damaged.clone()).unwrap();
    fs::write(blob_path(layout.0.path(), &descriptor), "{}").unwrap();
    for (index, problem) in [
        (index(&[]), "has no image for linux/"),
        (index(&[&one, &two]), "holds several images"),
        (index(&[&foreign]), "is built for mips"),
        (index(&[&deep]), "nests more than 4 indexes"),
        (index(&[&damaged]), "does not match its SHA-256 digest"),
        (json!("x".repeat(4 << 20)), "over the limit of 4 MiB"),
        (json!([]), "is not the UTF-8 JSON of an OCI image"),
    ] {
        let error = layout.read(index.to_string()).unwrap_err();
        assert!(error.contains(problem), "{error}");
    }
}

proptest! {
    #![proptest_config(corelane_fuzz::seeded!())]

    #[test]
    fn a_damaged_index_gives_the_image_or_an_error(at: prop::sample::Index, byte: u8) {
        let layout = Layout::new();
        let mut index = index(&[&layout.image("ours", Arch::default())]).to_string().into_bytes();
        *at.get_mut(&mut index) = byte;
        match layout.read(index) {
            Ok(user) => prop_assert_eq!(user, "ours"),
            Err(error) => prop_assert!(error.contains(layout.0.path().to_str().unwrap())),
        }
    }

    #[test]
    fn no_digest_leads_out_of_the_layout(digest in "(sha256|[a./]{1,4}):[a./]{1,8}") {
        let entry = json!({"mediaType": MANIFEST, "digest": digest, "size": 1});
        if let Ok(blob) = serde_json::from_value(entry) {
            let path = blob_path(Path::new("layout"), &blob);
            prop_assert!(path.iter().count() == 4 && path.iter().all(|part| part != ".."));
        }
    }
}
