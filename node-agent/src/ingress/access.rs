//! Who may call this node, look into it, or pass for its peer.

mod bearer;
mod browsers;
mod channel;
#[cfg(test)]
mod fuzz;
mod hosts;
mod key_store;
mod mode;
mod peers;
mod settings;
#[cfg(test)]
mod tests;

use std::{collections::HashSet, io, net::SocketAddr, sync::Arc, time::SystemTime};

use corelane_auth::{
    AUDIENCE, Credential, Refusal, Right, Stream, files::Certificates, jwt, tls::Identity,
};
use corelane_model::Revision;
use corelane_proto::header;
use futures::future::BoxFuture;
use http::{HeaderMap, Uri, header::AUTHORIZATION, request::Parts};
use parking_lot::RwLock;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};

pub(crate) use self::channel::Channel;
pub use self::settings::{ClusterAccessArgs, StandaloneAccessArgs};
use self::{
    bearer::bearer,
    hosts::{HostCertificates, Hosts},
    key_store::KeyStore,
    mode::Mode,
    settings::Settings,
};
use crate::{
    common::{
        call::{check_function, namespace_of},
        error::CallError,
    },
    mesh::Connector,
};

#[derive(Clone)]
pub struct Access(Arc<Shared>);

struct Shared {
    mode: Mode,
    key_store: Arc<KeyStore>,
    takes_cleartext: bool,
    hosts: Option<Hosts>,
    /// The functions with `access: Public`, wherever they run.
    public: RwLock<HashSet<String>>,
}

/// What let a call in. `Authorization` is the function's unless it was that.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AdmittedBy {
    Authorization,
    Other,
}

impl Access {
    pub fn standalone(args: StandaloneAccessArgs, listen: SocketAddr) -> anyhow::Result<Self> {
        Self::new(Settings::standalone(args, listen)?)
    }

    pub async fn in_cluster(args: ClusterAccessArgs) -> anyhow::Result<Self> {
        Self::new(Settings::in_cluster(args).await?)
    }

    fn new(settings: Settings) -> anyhow::Result<Self> {
        let key_store = KeyStore::open(settings.paths)?;
        Ok(Self(Arc::new(Shared {
            mode: settings.mode,
            hosts: (settings.domain).map(|it| Hosts::new(it, key_store.has_own_certificate())),
            key_store,
            takes_cleartext: settings.takes_cleartext,
            public: RwLock::default(),
        })))
    }

    /// Takes what the operator has issued.
    pub(crate) fn set_identity(
        &self,
        identity: Identity,
        authorities: Certificates,
    ) -> anyhow::Result<()> {
        self.0.key_store.set_identity(identity, authorities)
    }

    /// When each of the node's certificates ends.
    pub(crate) fn expiries(&self) -> Vec<(&'static str, SystemTime)> {
        self.0.key_store.expiries()
    }

    /// `None` if the operator's certificates are not wanted for host names.
    pub(crate) fn host_certificates(&self) -> Option<&HostCertificates> {
        self.0.hosts.as_ref()?.certificates()
    }

    pub fn set_public(&self, function: &str, is_public: bool) {
        let mut public = self.0.public.write();
        match is_public {
            true => public.insert(function.to_owned()),
            false => public.remove(function),
        };
    }

    /// Shakes hands with a client. `below_tls` wraps the bare socket.
    pub(crate) async fn open<S: AsyncRead + AsyncWrite + Send + Sync + Unpin + 'static>(
        &self,
        stream: TcpStream,
        below_tls: impl FnOnce(TcpStream) -> S,
    ) -> io::Result<(Stream, Channel)> {
        channel::open(&self.0.key_store, self.0.hosts.as_ref(), stream, below_tls).await
    }

    /// The function that a request's host names, if that is in the domain.
    pub(crate) fn function_at(&self, uri: &Uri, headers: &HeaderMap) -> Option<String> {
        self.0.hosts.as_ref()?.function_of(uri, headers)
    }

    /// Lets a call in. It never looks whether the function exists, so a refusal cannot tell.
    pub(crate) async fn admit(
        &self,
        head: &Parts,
        channel: &Channel,
        function: &str,
    ) -> Result<AdmittedBy, CallError> {
        self.screen(head, channel)?;
        check_function(function)?;
        if matches!(self.0.mode, Mode::Loopback) || self.0.public.read().contains(function) {
            return Ok(AdmittedBy::Other);
        }
        self.authorise(head, channel, Some(Right::invoke(function)))
            .await?;
        Ok(credential(head, channel)?.1)
    }

    /// The caller needs no credential, since only its own sandbox can reach its outbound port.
    pub(crate) async fn admit_child(
        &self,
        caller: &Revision,
        function: &str,
    ) -> Result<(), CallError> {
        check_function(function)?;
        let (namespace, name) = (caller.namespace.as_str(), caller.service_account.as_str());
        if namespace_of(function) == namespace || self.0.public.read().contains(function) {
            return Ok(());
        }
        let Mode::Kubernetes(decisions) = &self.0.mode else {
            let rule = "without a cluster, a function may call only its own namespace and public functions";
            return Err(Refusal::Forbidden(rule.to_owned()).into());
        };
        let account = Credential::Account { namespace, name };
        Ok(decisions
            .check(account, Some(Right::invoke(function)))
            .await?)
    }

    /// Keeps any token for us from a function, whose owner could call with it.
    pub(crate) fn withhold(&self, headers: &mut HeaderMap, admitted_by: AdmittedBy) {
        let mut tokens = headers.get_all(AUTHORIZATION).iter().filter_map(bearer);
        if admitted_by == AdmittedBy::Authorization || tokens.any(|token| self.is_ours(token)) {
            headers.remove(AUTHORIZATION);
        }
    }

    /// For anything but a call. With no right, it checks only the credential.
    pub(crate) async fn check<'a>(
        &self,
        head: &Parts,
        channel: &Channel,
        right: impl Into<Option<Right<'a>>>,
    ) -> Result<(), CallError> {
        self.screen(head, channel)?;
        Ok(self.authorise(head, channel, right.into()).await?)
    }

    pub(crate) async fn is_peer(&self, head: &Parts, channel: &Channel) -> bool {
        match self.0.mode {
            Mode::Kubernetes(_) => channel.is_agents(),
            _ => self.check(head, channel, Right::status("")).await.is_ok(),
        }
    }

    /// Names a caller, for the log. It checks the credential, and no right.
    pub(crate) async fn identify(
        &self,
        head: &Parts,
        channel: &Channel,
    ) -> Result<String, CallError> {
        self.check(head, channel, None).await?;
        Ok(match &self.0.mode {
            Mode::Loopback if channel.is_roots().await => "root".to_owned(),
            Mode::Loopback => "a local user".to_owned(),
            Mode::SharedToken => match credential(head, channel)?.0 {
                Credential::Gateway(name) => format!("the gateway {name}"),
                _ => "the holder of the token".to_owned(),
            },
            Mode::Kubernetes(decisions) => decisions.describe(credential(head, channel)?.0).await?,
        })
    }

    /// Whether somebody may have a right in one namespace and lack it in another.
    pub(crate) fn tells_namespaces_apart(&self) -> bool {
        matches!(self.0.mode, Mode::Kubernetes(_))
    }

    /// What is refused whatever the credential and the function.
    fn screen(&self, head: &Parts, channel: &Channel) -> Result<(), CallError> {
        if !channel.is_tls() && !self.0.takes_cleartext {
            return Err(CallError::malformed("this port needs TLS: use https"));
        }
        match self.0.mode {
            Mode::Loopback => {
                let is_ours = self.function_at(&head.uri, &head.headers).is_some();
                Ok(browsers::refuse(head, is_ours)?)
            }
            _ => Ok(()),
        }
    }

    async fn authorise(
        &self,
        head: &Parts,
        channel: &Channel,
        right: Option<Right<'_>>,
    ) -> Result<(), Refusal> {
        let is_admin = right.is_some_and(|right| right.is_admin());
        let forbidden = |cause: &str| Err(Refusal::Forbidden(cause.to_owned()));
        match &self.0.mode {
            Mode::Loopback if !is_admin || channel.is_roots().await => Ok(()),
            Mode::Loopback => forbidden("only root may look into this node: use sudo"),
            Mode::SharedToken => match credential(head, channel)?.0 {
                Credential::Token(token) if self.0.key_store.is_shared_token(token) => Ok(()),
                Credential::Token(_) => Err(Refusal::unauthenticated(
                    "the token is not the one in the node's --token-file",
                )),
                Credential::Gateway(_) if is_admin => forbidden("a gateway may only make calls"),
                Credential::Gateway(_) | Credential::Account { .. } => Ok(()),
            },
            Mode::Kubernetes(decisions) => {
                decisions.check(credential(head, channel)?.0, right).await
            }
        }
    }

    fn is_ours(&self, token: &[u8]) -> bool {
        match self.0.mode {
            Mode::Loopback => false,
            Mode::SharedToken => self.0.key_store.is_shared_token(token),
            Mode::Kubernetes(_) => jwt::claims_audience(token, AUDIENCE),
        }
    }
}

impl Connector for Access {
    fn connect<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<(Stream, HeaderMap)>> {
        Box::pin(peers::dial(&self.0.key_store, &self.0.mode, address))
    }
}

fn credential<'a>(
    head: &'a Parts,
    channel: &'a Channel,
) -> Result<(Credential<'a>, AdmittedBy), Refusal> {
    let ours = head.headers.get(header::AUTHORIZATION);
    let ours = ours.map(|value| Credential::Token(bearer(value).unwrap_or(value.as_bytes())));
    let other = ours.or_else(|| channel.gateway().map(Credential::Gateway));
    let common = || bearer(head.headers.get(AUTHORIZATION)?).map(Credential::Token);
    (other.map(|credential| (credential, AdmittedBy::Other)))
        .or_else(|| Some((common()?, AdmittedBy::Authorization)))
        .ok_or_else(|| {
            Refusal::unauthenticated(
                "no credential: send `Bearer TOKEN` in Corelane-Authorization or Authorization",
            )
        })
}
