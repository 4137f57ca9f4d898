//! An image of our own shell, so that checking a runtime needs no registry.

use std::{fs, io, path::Path, process::Command};

use corelane_model::sha256;
use oci_spec::image::Arch;
use serde_json::{Value, json};

use crate::{Result, error::Context};

pub(super) const SHELL: &str = "/bin/sh";

pub(super) fn write(dir: &Path) -> Result<()> {
    write_layout(dir).context(format_args!("make an image of {SHELL}"))
}

fn write_layout(dir: &Path) -> io::Result<()> {
    let blobs = dir.join("blobs/sha256");
    fs::create_dir_all(&blobs)?;
    let add = |kind: &str, bytes: &[u8]| -> io::Result<Value> {
        let hash = sha256(bytes);
        fs::write(blobs.join(&hash), bytes)?;
        Ok(json!({
            "mediaType": format!("application/vnd.oci.image.{kind}"),
            "digest": format!("sha256:{hash}"),
            "size": bytes.len(),
        }))
    };
    let files = files()?;
    let layer = add("layer.v1.tar", &archive(&files)?)?;
    // The image has no cache to tell the loader where they are.
    let folders = files
        .iter()
        .filter_map(|file| Some(file.rsplit_once('/')?.0));
    let folders = folders.collect::<Vec<_>>().join(":");
    let config = json!({
        "architecture": Arch::default(),
        "config": {"Env": [format!("LD_LIBRARY_PATH={folders}")]},
        "rootfs": {"diff_ids": [layer["digest"]]},
    });
    let config = add("config.v1+json", config.to_string().as_bytes())?;
    let manifest = json!({"schemaVersion": 2, "config": config, "layers": [layer]});
    let manifest = add("manifest.v1+json", manifest.to_string().as_bytes())?;
    let index = json!({"schemaVersion": 2, "manifests": [manifest]});
    fs::write(dir.join("index.json"), index.to_string())
}

/// The shell, and the libraries that its loader lists when asked as ldd asks.
fn files() -> io::Result<Vec<String>> {
    let mut shell = Command::new(SHELL);
    shell.args(["-c", ":"]).env_clear();
    let listing = shell.env("LD_TRACE_LOADED_OBJECTS", "1").output()?.stdout;
    let listing = String::from_utf8_lossy(&listing);
    let paths = listing.split_whitespace().filter(|it| it.starts_with('/'));
    Ok(paths.chain([SHELL]).map(String::from).collect())
}

fn archive(files: &[String]) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    archive.mode(tar::HeaderMode::Deterministic);
    for path in files {
        archive.append_path_with_name(path, path.trim_start_matches('/'))?;
    }
    archive.into_inner()
}
