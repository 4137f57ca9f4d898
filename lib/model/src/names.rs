//! Names that users type. They go into URLs and selectors, so nothing else may pass.

#[cfg(test)]
mod fuzz;

const MAX_LABEL: usize = 63;

/// A namespace's name, or a function's.
pub fn label(text: &str) -> Result<&str, &'static str> {
    (text.len() <= MAX_LABEL && is_word(text))
        .then_some(text)
        .ok_or("a name is at most 63 lower-case letters, digits and hyphens")
}

/// A node's name.
pub fn subdomain(text: &str) -> Result<&str, &'static str> {
    (text.split('.').all(is_word).then_some(text))
        .ok_or("a name is lower-case letters, digits, hyphens and dots")
}

pub fn call_id(text: &str) -> Result<u128, &'static str> {
    let is_whole = text.len() == 32 && !text.starts_with('+');
    let id = u128::from_str_radix(text, 16).ok().filter(|_| is_whole);
    id.ok_or("a call id is 32 hexadecimal digits")
}

fn is_word(text: &str) -> bool {
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    !text.is_empty() && text.trim_matches('-') == text && text.bytes().all(is_allowed)
}
