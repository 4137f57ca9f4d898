//! Hashes that are stored or sent to other nodes, and so must be the same in every release.

#[cfg(test)]
mod tests;

use std::hash::Hasher;

use sha2::{Digest, Sha256};
use siphasher::sip::SipHasher13;

/// Each is hashed as its index.
const METHODS: [&str; 10] = [
    "OPTIONS", "GET", "POST", "PUT", "DELETE", "HEAD", "TRACE", "CONNECT", "PATCH", "QUERY",
];

/// In hexadecimal.
pub fn sha256(bytes: &[u8]) -> String {
    let digest = Sha256::digest(bytes);
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The number by which the scheduler knows a namespace or a function.
pub fn stable_hash(text: &str) -> u64 {
    let mut hasher = SipHasher13::new();
    write_text(&mut hasher, text);
    hasher.finish()
}

/// The number by which the scheduler tells a function's kinds of call apart.
pub fn route_hash(method: &str, path: &str) -> u64 {
    let mut hasher = SipHasher13::new();
    match METHODS.iter().position(|known| *known == method) {
        Some(index) => hasher.write(&(index as u64).to_le_bytes()),
        None => write_text(&mut hasher, method),
    }
    write_text(&mut hasher, path);
    hasher.finish()
}

/// No text holds the byte that ends it.
fn write_text(hasher: &mut SipHasher13, text: &str) {
    hasher.write(text.as_bytes());
    hasher.write(&[0xff]);
}
