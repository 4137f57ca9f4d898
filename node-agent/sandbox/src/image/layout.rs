//! Finding this machine's image in an OCI layout.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use corelane_model::sha256;
use oci_spec::image::{Arch, Descriptor, ImageIndex, ImageManifest, Os};
use serde::de::DeserializeOwned;

use super::config::ImageConfig;
use crate::{Error, Result, error::Context};

/// What registries allow a manifest.
const MAX_DOCUMENT_BYTES: u64 = 4 << 20;
const MAX_INDEX_DEPTH: usize = 4;

#[derive(Debug)]
pub(super) struct LayoutImage {
    pub(super) dir: PathBuf,
    pub(super) config: ImageConfig,
    pub(super) layers: Vec<Descriptor>,
}

pub(super) fn read(dir: &Path) -> Result<LayoutImage> {
    let manifest = find_manifest(dir)?;
    let config: ImageConfig = read_blob(dir, manifest.config())?;
    let ours = Arch::default().to_string();
    if let Some(theirs) = config.architecture.as_ref().filter(|&arch| *arch != ours) {
        return Err(invalid(dir, format!("is built for {theirs}, not {ours}")));
    }
    if config.rootfs.diff_ids.len() != manifest.layers().len() {
        return Err(invalid(
            dir,
            "has a manifest and a configuration that list different layers",
        ));
    }
    Ok(LayoutImage {
        dir: dir.to_owned(),
        config,
        layers: manifest.layers().clone(),
    })
}

/// A parsed digest holds no slash, so this stays inside the layout.
pub(super) fn blob_path(dir: &Path, blob: &Descriptor) -> PathBuf {
    let digest = blob.digest();
    let algorithm = digest.algorithm().to_string();
    dir.join("blobs").join(algorithm).join(digest.digest())
}

fn find_manifest(dir: &Path) -> Result<ImageManifest> {
    let path = dir.join("index.json");
    let mut index: ImageIndex = parse(&path, &read_document(&path)?)?;
    for _ in 0..MAX_INDEX_DEPTH {
        let entry = choose(dir, &index)?;
        let kind = entry.media_type().to_string();
        if !kind.contains("image.index") && !kind.contains("manifest.list") {
            return read_blob(dir, entry);
        }
        index = read_blob(dir, entry)?;
    }
    Err(invalid(
        dir,
        format!("nests more than {MAX_INDEX_DEPTH} indexes"),
    ))
}

fn choose<'a>(dir: &Path, index: &'a ImageIndex) -> Result<&'a Descriptor> {
    let mut usable = index.manifests().iter().filter(|entry| {
        let platform = entry.platform().as_ref();
        platform.is_none_or(|p| *p.os() == Os::Linux && *p.architecture() == Arch::default())
    });
    let Some(first) = usable.next() else {
        return Err(invalid(
            dir,
            format!("has no image for linux/{}", Arch::default()),
        ));
    };
    // Several tags of one image, or several variants of one platform, leave no doubt.
    if usable.any(|other| other.digest() != first.digest() && other.platform() == first.platform())
    {
        return Err(invalid(
            dir,
            "holds several images: copy the one to run into a layout of its own",
        ));
    }
    Ok(first)
}

fn read_blob<T: DeserializeOwned>(dir: &Path, blob: &Descriptor) -> Result<T> {
    let path = blob_path(dir, blob);
    let bytes = read_document(&path)?;
    if blob.digest().to_string() != format!("sha256:{}", sha256(&bytes)) {
        return Err(invalid(
            dir,
            format!(
                "is damaged: {} does not match its SHA-256 digest",
                path.display()
            ),
        ));
    }
    parse(&path, &bytes)
}

fn read_document(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_DOCUMENT_BYTES + 1).read_to_end(&mut bytes))
        .context(format_args!("read the OCI layout's {}", path.display()))?;
    if bytes.len() as u64 > MAX_DOCUMENT_BYTES {
        return Err(Error::Invalid(format!(
            "{} is over the limit of 4 MiB",
            path.display()
        )));
    }
    Ok(bytes)
}

fn parse<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T> {
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    serde_json::from_slice(json).map_err(|error| {
        Error::Invalid(format!(
            "{} is not the UTF-8 JSON of an OCI image: {error}",
            path.display()
        ))
    })
}

pub(super) fn invalid(dir: &Path, problem: impl AsRef<str>) -> Error {
    Error::Invalid(format!(
        "the OCI layout {} {}",
        dir.display(),
        problem.as_ref()
    ))
}

#[cfg(test)]
mod tests;
