//! Reaching a node.

mod connector;

use std::{env, net::IpAddr, path::PathBuf};

use anyhow::{Context, anyhow, ensure};
use corelane_access::{Dialer, files, tls};
use http::uri::Authority;

pub(crate) use self::connector::{Channel, Connector};

pub(crate) const DEFAULT_ADDR: &str = "127.0.0.1:7070";
const TOKEN_VARIABLE: &str = "CORELANE_TOKEN";

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct Target {
    /// The node or Service, as HOST:PORT or https://HOST[:PORT]
    #[arg(long, env = "CORELANE_ADDR", default_value = DEFAULT_ADDR, value_parser = address)]
    addr: Address,
    /// Use TLS, and trust these authorities in PEM [default for https: the system's]
    #[arg(long, env = "CORELANE_CA", value_name = "FILE")]
    ca: Option<PathBuf>,
    /// The name in the node's certificate, if it is not the host in --addr
    #[arg(long, env = "CORELANE_SERVER_NAME", value_name = "NAME")]
    server_name: Option<String>,
    /// Holds the token to show; or put the token itself in CORELANE_TOKEN
    #[arg(long, env = "CORELANE_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
}

#[derive(Clone, Debug)]
struct Address {
    authority: Authority,
    /// What its scheme says, if it has one.
    uses_tls: Option<bool>,
}

impl Target {
    pub(crate) async fn channel(&self) -> anyhow::Result<Channel> {
        let connected = self.connector(tls::HTTP2)?.channel().await;
        connected
            .map_err(|error| anyhow!("{}", error.root_cause()))
            .with_context(|| {
                format!(
                    "cannot reach a node at {} (start one with `corelane serve`, or check --addr and --ca)",
                    self.addr.authority
                )
            })
    }

    pub(crate) fn connector(&self, protocol: &[u8]) -> anyhow::Result<Connector> {
        let token = match (&self.token_file, env::var(TOKEN_VARIABLE)) {
            (Some(path), _) => Some(files::load(path, files::bearer)?),
            (None, Ok(token)) if !token.is_empty() => {
                Some(files::bearer(&token).context(TOKEN_VARIABLE)?)
            }
            (None, _) => None,
        };
        let has_tls_flags = self.ca.is_some() || self.server_name.is_some();
        // A token leaves this machine in the clear only if the address says http://.
        let would_expose = token.is_some() && !self.addr.is_loopback();
        let uses_tls = self.addr.uses_tls.unwrap_or(has_tls_flags || would_expose);
        ensure!(
            uses_tls || !has_tls_flags,
            "--ca and --server-name need TLS, but --addr starts with http://"
        );
        let config = || match &self.ca {
            Some(path) => files::load(path, |pem| {
                tls::client(&files::certificates(pem)?, None, protocol)
            }),
            None => tls::client(&tls::system_authorities(), None, protocol).context("give --ca"),
        };
        let dialer = Dialer {
            tls: uses_tls.then(config).transpose()?,
            server_name: self.server_name.clone(),
        };
        Connector::new(dialer, &self.addr.authority, token)
    }
}

impl Address {
    fn is_loopback(&self) -> bool {
        let host = self.authority.host().trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback())
    }
}

fn address(text: &str) -> Result<Address, &'static str> {
    const ADVICE: &str = "write it as HOST:PORT or https://HOST[:PORT]";
    let (uses_tls, bare) = match text.trim_end_matches('/').split_once("://") {
        Some(("https", bare)) => (Some(true), bare),
        Some(("http", bare)) => (Some(false), bare),
        Some(_) => return Err(ADVICE),
        None => (None, text.trim_end_matches('/')),
    };
    let mut authority: Authority = bare.parse().map_err(|_| ADVICE)?;
    if uses_tls == Some(true) && authority.as_str() == authority.host() {
        authority = format!("{authority}:443").parse().map_err(|_| ADVICE)?;
    }
    (authority.port().is_some())
        .then_some(Address {
            authority,
            uses_tls,
        })
        .ok_or(ADVICE)
}
