//! The domain under which functions have host names.

use std::str::FromStr;

use serde_json::json;

use crate::{
    Invalid,
    fields::{Label, Name},
    invalid::parse,
};

#[derive(Clone, Debug)]
pub struct Domain(Name);

impl FromStr for Domain {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        parse("the domain", &json!(plain(text))).map(Self)
    }
}

impl Domain {
    /// What stands before it in a host name that has no port, in lower case.
    pub fn labels_before(&self, host: &str) -> Option<String> {
        let host = plain(host);
        Some(host.strip_suffix(&*self.0)?.strip_suffix('.')?.to_owned())
    }

    /// Stands for all of a namespace's functions in a certificate.
    pub fn wildcard(&self, namespace: &str) -> Result<String, Invalid> {
        let namespace: Label = parse("the namespace", &json!(namespace))?;
        Ok(format!("*.{namespace}.{}", self.0))
    }
}

fn plain(host: &str) -> String {
    host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase()
}

#[cfg(test)]
mod tests;
