//! Names from the command line.

#[cfg(test)]
mod fuzz;

use corelane_model::names;

use crate::exit::Exit;

pub(crate) fn label(text: &str) -> Result<String, &'static str> {
    names::label(text).map(str::to_owned)
}

pub(crate) fn subdomain(text: &str) -> Result<String, &'static str> {
    names::subdomain(text).map(str::to_owned)
}

/// It is often pasted, so space around it is let pass.
pub(crate) fn call_id(text: &str) -> Result<String, &'static str> {
    names::call_id(text.trim()).map(|id| format!("{id:032x}"))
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
        names::label(part).map_err(|rule| Exit::Usage.because(advice(rule)))?;
    }
    if let Some(flag) = flag.filter(|&flag| Some(flag) != namespace) {
        return Err(Exit::Usage.because(format!("{text} is not in --namespace {flag}")));
    }
    Ok((namespace, name))
}
