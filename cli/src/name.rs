//! Names from the command line. They go into URLs and selectors, so nothing else may pass.

#[cfg(test)]
mod fuzz;

use crate::exit::Exit;

pub(crate) fn label(text: &str) -> Result<String, &'static str> {
    (is_label(text).then(|| text.to_owned()))
        .ok_or("a name is at most 63 lower-case letters, digits and hyphens")
}

pub(crate) fn subdomain(text: &str) -> Result<String, &'static str> {
    (text.split('.').all(is_word).then(|| text.to_owned()))
        .ok_or("a name is lower-case letters, digits, hyphens and dots")
}

pub(crate) fn call_id(text: &str) -> Result<String, &'static str> {
    let id = text.trim().to_ascii_lowercase();
    let is_valid = id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    (is_valid.then_some(id)).ok_or("a call id is 32 hexadecimal digits")
}

/// The namespace that `NAMESPACE/NAME` or else `--namespace` gives, and the name.
pub(crate) fn function<'a>(
    text: &'a str,
    flag: Option<&'a str>,
) -> anyhow::Result<(Option<&'a str>, &'a str)> {
    let (namespace, name) = match text.split_once('/') {
        Some((namespace, name)) => (Some(namespace), name),
        None => (flag, text),
    };
    for part in namespace.into_iter().chain([name]) {
        let advice = |rule| format!("{text:?} is not NAME or NAMESPACE/NAME: {rule}");
        label(part).map_err(|rule| Exit::Usage.because(advice(rule)))?;
    }
    if let Some(flag) = flag.filter(|&flag| Some(flag) != namespace) {
        return Err(Exit::Usage.because(format!("{text} is not in --namespace {flag}")));
    }
    Ok((namespace, name))
}

fn is_label(text: &str) -> bool {
    text.len() <= 63 && is_word(text)
}

fn is_word(text: &str) -> bool {
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    !text.is_empty() && text.trim_matches('-') == text && text.bytes().all(is_allowed)
}
