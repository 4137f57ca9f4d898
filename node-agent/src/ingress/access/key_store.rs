//! The node's certificates, keys and token. A change reaches new connections and disturbs no old one.

use std::{
    path::PathBuf,
    sync::{Arc, Weak},
    time::{Duration, SystemTime},
};

use anyhow::{Context, ensure};
use corelane_auth::{
    Dialer,
    files::{self, Certificates},
    tls::{self, AGENT_NAME, Clients, HTTP2, Holder, Identity},
};
use http::HeaderValue;
use parking_lot::{Mutex, RwLock};
use rustls::ServerConfig;
use subtle::ConstantTimeEq;

use super::bearer::bearer;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Nothing slows a guesser down, so the token itself must.
const MIN_TOKEN_BYTES: usize = 16;

#[derive(Default)]
pub(super) struct Paths {
    pub(super) certificate_and_key: Option<(PathBuf, PathBuf)>,
    pub(super) gateway_authorities: Option<PathBuf>,
    pub(super) peer_authorities: Option<PathBuf>,
    pub(super) token: Option<PathBuf>,
}

pub(super) struct KeyStore {
    paths: Paths,
    sources: Mutex<Sources>,
    current: RwLock<Arc<Keys>>,
}

#[derive(Clone, Default)]
struct Sources {
    own: Own,
    /// From the operator, with the authorities of all agents.
    issued: Option<(Identity, Certificates)>,
}

/// What the user's files hold.
#[derive(Clone, Default)]
struct Own {
    identity: Option<Identity>,
    gateway_authorities: Option<Certificates>,
    peer_authorities: Option<Certificates>,
    token: Option<HeaderValue>,
}

#[derive(Default)]
pub(super) struct Keys {
    pub(super) for_callers: Option<Arc<ServerConfig>>,
    pub(super) for_agents: Option<Arc<ServerConfig>>,
    pub(super) dialer: Dialer,
    pub(super) token: Option<HeaderValue>,
}

impl KeyStore {
    /// Reads the files, and follows them from then on.
    pub(super) fn open(paths: Paths) -> anyhow::Result<Arc<Self>> {
        let key_store = Arc::new(Self {
            paths,
            sources: Mutex::default(),
            current: RwLock::default(),
        });
        key_store.reload()?;
        let followed = Arc::downgrade(&key_store);
        std::thread::spawn(move || follow(&followed));
        Ok(key_store)
    }

    pub(super) fn current(&self) -> Arc<Keys> {
        self.current.read().clone()
    }

    pub(super) fn has_own_certificate(&self) -> bool {
        self.paths.certificate_and_key.is_some()
    }

    pub(super) fn is_shared_token(&self, shown: &[u8]) -> bool {
        let keys = self.current.read();
        let token = keys.token.as_ref().and_then(bearer);
        token.is_some_and(|token| token.ct_eq(shown).into())
    }

    /// When each of the node's certificates ends.
    pub(super) fn expiries(&self) -> Vec<(&'static str, SystemTime)> {
        let sources = self.sources.lock();
        let issued = sources.issued.as_ref().map(|(identity, _)| identity);
        let expiry = |(name, identity): (_, Option<&Identity>)| {
            Some((name, Holder::of(identity?.cert.first()?)?.expires))
        };
        let both = [("issued", issued), ("own", sources.own.identity.as_ref())];
        both.into_iter().filter_map(expiry).collect()
    }

    /// Takes what the operator has issued.
    pub(super) fn set_identity(
        &self,
        identity: Identity,
        authorities: Certificates,
    ) -> anyhow::Result<()> {
        self.change(|sources| sources.issued = Some((identity, authorities)))
    }

    fn reload(&self) -> anyhow::Result<()> {
        let own = self.paths.read()?;
        if self.sources.lock().own == own {
            return Ok(());
        }
        self.change(|sources| sources.own = own)
    }

    fn change(&self, change: impl FnOnce(&mut Sources)) -> anyhow::Result<()> {
        let mut sources = self.sources.lock();
        let mut changed = sources.clone();
        change(&mut changed);
        let keys = Arc::new(changed.keys()?);
        (*sources, *self.current.write()) = (changed, keys);
        Ok(())
    }
}

fn follow(key_store: &Weak<KeyStore>) {
    let mut last_problem = None;
    while let Some(reloaded) = key_store.upgrade().map(|key_store| key_store.reload()) {
        let problem = reloaded.err().map(|error| format!("{error:#}"));
        if let Some(new) = problem.as_ref().filter(|_| problem != last_problem) {
            tracing::warn!("keeping the last good certificates and token: {new}");
        }
        last_problem = problem;
        std::thread::sleep(POLL_INTERVAL);
    }
}

impl Paths {
    fn read(&self) -> anyhow::Result<Own> {
        let identity = |(certificate, key): &(PathBuf, PathBuf)| {
            let chain = files::load(certificate, files::certificates)?;
            files::load(key, |pem| tls::identity(chain, files::private_key(pem)?))
        };
        let authorities = |path: &PathBuf| files::load(path, files::certificates);
        let token = |path: &PathBuf| {
            files::load(path, |token| {
                ensure!(
                    token.trim().len() >= MIN_TOKEN_BYTES,
                    "a token needs at least {MIN_TOKEN_BYTES} characters: try `openssl rand -hex 32`"
                );
                files::bearer(token)
            })
        };
        Ok(Own {
            identity: (self.certificate_and_key.as_ref().map(identity)).transpose()?,
            gateway_authorities: (self.gateway_authorities.as_ref().map(authorities))
                .transpose()?,
            peer_authorities: (self.peer_authorities.as_ref().map(authorities)).transpose()?,
            token: self.token.as_ref().map(token).transpose()?,
        })
    }
}

impl PartialEq for Own {
    fn eq(&self, other: &Self) -> bool {
        self.identity.as_ref().map(|it| &it.cert) == other.identity.as_ref().map(|it| &it.cert)
            && self.gateway_authorities == other.gateway_authorities
            && self.peer_authorities == other.peer_authorities
            && self.token == other.token
    }
}

impl Sources {
    fn keys(&self) -> anyhow::Result<Keys> {
        let (own, issued) = (&self.own, self.issued.as_ref());
        let mut keys = Keys {
            token: own.token.clone(),
            ..Keys::default()
        };
        if let Some(identity) = (own.identity.as_ref()).or(issued.map(|(identity, _)| identity)) {
            let gateways = own.gateway_authorities.as_ref();
            let config = tls::server(
                identity,
                gateways.map_or(Clients::Anonymous, Clients::MayProve),
            );
            keys.for_callers = Some(config.context("cannot use --gateway-ca")?);
        }
        if let Some(trusted) = &own.peer_authorities {
            let config = tls::client(trusted, None, HTTP2);
            keys.dialer.tls = Some(config.context("cannot use --peer-ca or --tls-cert")?);
        }
        if let Some((identity, trusted)) = issued {
            keys.for_agents = Some(tls::server(identity, Clients::MustProve(trusted))?);
            keys.dialer = Dialer {
                tls: Some(tls::client(trusted, Some(identity), HTTP2)?),
                server_name: Some(AGENT_NAME.to_owned()),
            };
        }
        Ok(keys)
    }
}
