use std::fs;

use corelane_fuzz::{fields, text};
use corelane_model::sha256;

use super::layout;
use crate::testing::spec;

/// An index, a manifest and a configuration. In each, `#` is the digest of the next.
const LAYOUT: &str = concat!(
    r##"{"schemaVersion":2,"manifests":[{"mediaType":"m","digest":"#","size":1}]}"##,
    "\0",
    r##"{"schemaVersion":2,"config":{"mediaType":"c","digest":"#","size":1},"##,
    r##""layers":[{"mediaType":"l","digest":"#","size":1}]}"##,
    "\0",
    r#"{"config":{"Cmd":["a"],"Env":["A=b"],"WorkingDir":"c"},"rootfs":{"diff_ids":["d"]}}"#,
);

#[test]
fn oci_layout() {
    let dir = tempfile::tempdir().unwrap();
    let blobs = dir.path().join("blobs/sha256");
    fs::create_dir_all(&blobs).unwrap();
    let read = |input: &str| {
        let [index, manifest, config] = fields(input);
        let digest = |document: &str| format!("sha256:{}", sha256(document.as_bytes()));
        let manifest = manifest.replace('#', &digest(config));
        let files = [config, &manifest].map(|it| (blobs.join(sha256(it.as_bytes())), it));
        for (path, document) in &files {
            fs::write(path, document).unwrap();
        }
        let index = index.replace('#', &digest(&manifest));
        fs::write(dir.path().join("index.json"), index).unwrap();
        let image = layout::read(dir.path());
        files
            .iter()
            .for_each(|(path, _)| drop(fs::remove_file(path)));
        image
    };
    read(LAYOUT).unwrap();
    text(&[LAYOUT], |input| {
        let Ok(image) = read(input) else {
            return;
        };
        for layer in &image.layers {
            let path = layout::blob_path(dir.path(), layer);
            assert_eq!(path.ancestors().nth(3), Some(dir.path()));
        }
        assert_eq!(image.config.chain_ids().len(), image.layers.len());
        assert!(image.config.working_dir().starts_with('/'));
        assert!(!image.config.environment(&spec()).contains_key(""));
    });
}
