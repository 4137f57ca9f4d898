//! Reads tokens, certificates and keys.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, anyhow, ensure};
use http::HeaderValue;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

/// Several times a bundle of every public authority.
const MAX_FILE_BYTES: u64 = 4 << 20;

pub type Certificates = Vec<CertificateDer<'static>>;

/// Reads a file, and names it in any error of `parse`.
pub fn load<T>(path: &Path, parse: impl FnOnce(&str) -> anyhow::Result<T>) -> anyhow::Result<T> {
    let load = || {
        let mut bytes = Vec::new();
        (File::open(path)?.take(MAX_FILE_BYTES + 1)).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is over 4Mi");
        parse(&encoding_rs::UTF_8.decode(&bytes).0)
    };
    load().with_context(|| format!("cannot use {}", path.display()))
}

pub fn certificates(pem: &str) -> anyhow::Result<Certificates> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    let all = all.context("its PEM is damaged")?;
    ensure!(!all.is_empty(), "it holds no certificate in PEM");
    Ok(all)
}

pub fn private_key(pem: &str) -> anyhow::Result<PrivateKeyDer<'static>> {
    // The error might quote the key.
    PrivateKeyDer::from_pem_slice(pem.as_bytes())
        .map_err(|_| anyhow!("it holds no unencrypted private key in PEM"))
}

/// The header that shows a token.
pub fn bearer(token: &str) -> anyhow::Result<HeaderValue> {
    let token = token.trim();
    ensure!(
        !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()),
        "a token is one word of printable ASCII"
    );
    let mut value = HeaderValue::try_from(format!("Bearer {token}"))?;
    value.set_sensitive(true);
    Ok(value)
}
