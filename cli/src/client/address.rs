//! `--addr`.

#[cfg(test)]
mod fuzz;

use std::{env, net::IpAddr, str::FromStr};

use http::uri::Authority;

use crate::exit::Exit;

pub(crate) const DEFAULT_ADDR: &str = "127.0.0.1:7070";
const VARIABLE: &str = "CORELANE_ADDR";
const ADVICE: &str = "write it as HOST:PORT or https://HOST[:PORT]";

#[derive(Clone, Debug)]
pub(super) struct Address {
    pub(super) authority: Authority,
    /// What its scheme says, if it has one.
    pub(super) uses_tls: Option<bool>,
}

impl Address {
    /// An empty variable is an error, as a script that failed to set it did not mean loopback.
    pub(super) fn of_variable() -> anyhow::Result<Self> {
        let text = env::var_os(VARIABLE).unwrap_or(DEFAULT_ADDR.into());
        let address = text.to_string_lossy().parse();
        address.map_err(|advice| Exit::Usage.because(format!("{VARIABLE} is {text:?}: {advice}")))
    }

    pub(super) fn is_in_variable() -> bool {
        env::var_os(VARIABLE).is_some()
    }

    pub(super) fn is_loopback(&self) -> bool {
        let host = self.authority.host().trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback())
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim_end_matches('/');
        let (uses_tls, bare) = match text.split_once("://") {
            Some(("https", bare)) => (Some(true), bare),
            Some(("http", bare)) => (Some(false), bare),
            Some(_) => return Err(ADVICE),
            None => (None, text),
        };
        let mut authority: Authority = bare.parse().map_err(|_| ADVICE)?;
        if uses_tls == Some(true) && authority.as_str() == authority.host() {
            authority = format!("{authority}:443").parse().map_err(|_| ADVICE)?;
        }
        authority.port().ok_or(ADVICE)?;
        Ok(Self {
            authority,
            uses_tls,
        })
    }
}
