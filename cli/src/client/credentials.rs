//! What a connection trusts, and the token that it shows.

use std::{env, path::PathBuf, sync::Arc};

use anyhow::Context;
use corelane_auth::{
    Dialer,
    files::{self, Certificates},
    tls,
};
use http::HeaderValue;
use parking_lot::RwLock;

use super::{address::Address, connector::Connector};
use crate::{
    cluster::{Account, Installation, Purpose, Token},
    exit::Exit,
};

const TOKEN_VARIABLE: &str = "CORELANE_TOKEN";

#[derive(Clone, Debug, clap::Args)]
pub(super) struct Credentials {
    /// Use TLS, and trust these authorities in PEM
    /// [env: CORELANE_CA] [default: the cluster's, and for https the system's]
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// The name in the certificate, if it is not the host in --addr or the cluster's Service
    /// [env: CORELANE_SERVER_NAME]
    #[arg(long, value_name = "NAME")]
    server_name: Option<String>,
    /// Holds the token to show [env: CORELANE_TOKEN_FILE, or the token itself in CORELANE_TOKEN]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    #[arg(skip)]
    pub(super) purpose: Purpose,
}

impl Credentials {
    pub(super) fn for_node(&self, address: Address) -> anyhow::Result<Connector> {
        let this = self.or_variables();
        let token = match (this.token_of_file()?, variable(TOKEN_VARIABLE)) {
            (None, Some(token)) => Some(shared(files::bearer(&token).context(TOKEN_VARIABLE)?)),
            (token, _) => token,
        };
        // A token leaves this machine in the clear only if the address says http://.
        let would_expose = token.is_some() && !address.is_loopback();
        let uses_tls = (address.uses_tls).unwrap_or(this.asks_for_tls() || would_expose);
        let trusted = || match &this.ca {
            Some(path) => files::load(path, files::certificates),
            None => Ok(tls::system_authorities()),
        };
        let dialer = this.dialer(uses_tls.then(trusted).transpose()?, None)?;
        Connector::new(dialer, address.authority, token)
    }

    /// Variables are not read: one that was left over from another place would mislead the call.
    pub(super) async fn for_cluster(
        &self,
        installation: &Installation,
        address: Option<&Address>,
        service_account: Option<&str>,
    ) -> anyhow::Result<(Connector, Option<Account>)> {
        let uses_tls = address.and_then(|address| address.uses_tls);
        let is_gateway = uses_tls == Some(true);
        let is_exposed = uses_tls == Some(false) && !address.is_some_and(Address::is_loopback);
        if is_exposed && self.token_file.is_none() {
            let advice = "the cluster's token does not leave this machine in the clear: \
                          take http:// off --addr, or give a token of your own in --token-file";
            return Err(Exit::Usage.because(advice));
        }
        let trusted = async {
            if uses_tls == Some(false) {
                return Ok(None);
            }
            if let Some(path) = &self.ca {
                return files::load(path, files::certificates).map(Some);
            }
            let mut trusted = installation.authorities().await?;
            if is_gateway || self.server_name.is_some() {
                trusted.extend(tls::system_authorities());
            }
            Ok(Some(trusted))
        };
        let token = async {
            if let Some(token) = self.token_of_file()? {
                return anyhow::Ok((token, None));
            }
            let chosen = Account::choose(installation, service_account, self.purpose);
            let (account, token) = chosen.await?;
            let token = shared(token);
            tokio::spawn(account.clone().renew(token.clone()));
            Ok((token, Some(account)))
        };
        let (trusted, token) = tokio::join!(trusted, token);
        let (trusted, (token, account)) = (trusted?, token?);
        let service = installation.service()?;
        let usual_name = uses_tls.is_none().then(|| service.host().to_owned());
        let dialer = self.dialer(trusted, usual_name)?;
        let authority = address.map_or(service, |address| address.authority.clone());
        Ok((Connector::new(dialer, authority, Some(token))?, account))
    }

    fn or_variables(&self) -> Self {
        let path = |flag: &Option<PathBuf>, name| flag.clone().or(variable(name).map(Into::into));
        Self {
            ca: path(&self.ca, "CORELANE_CA"),
            server_name: (self.server_name.clone()).or(variable("CORELANE_SERVER_NAME")),
            token_file: path(&self.token_file, "CORELANE_TOKEN_FILE"),
            purpose: self.purpose,
        }
    }

    fn asks_for_tls(&self) -> bool {
        self.ca.is_some() || self.server_name.is_some()
    }

    fn token_of_file(&self) -> anyhow::Result<Option<Token>> {
        let load = |path| files::load(path, files::bearer).map(shared);
        self.token_file.as_deref().map(load).transpose()
    }

    fn dialer(
        &self,
        trusted: Option<Certificates>,
        usual_name: Option<String>,
    ) -> anyhow::Result<Dialer> {
        if trusted.is_none() && self.asks_for_tls() {
            let clash = "--ca and --server-name need TLS, but --addr starts with http://";
            return Err(Exit::Usage.because(clash));
        }
        let config = |trusted| tls::client(&trusted, None, tls::HTTP2).context("check --ca");
        Ok(Dialer {
            tls: trusted.map(config).transpose()?,
            server_name: self.server_name.clone().or(usual_name),
        })
    }
}

fn variable(name: &str) -> Option<String> {
    let value = env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}

fn shared(token: HeaderValue) -> Token {
    Arc::new(RwLock::new(token))
}
