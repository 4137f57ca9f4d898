//! Who may call this node, look into it, or pass for its peer.

mod browsers;
mod channel;
mod children;
#[cfg(test)]
mod fuzz;
mod hosts;
mod identity;
mod key_store;
mod peers;
mod settings;

#[cfg(test)]
mod tests;

use std::{collections::HashSet, sync::Arc};

use corelane_auth::{AUDIENCE, Credential, Decisions, Refusal, Right, jwt};
use corelane_crds::Domain;
use corelane_proto::header;
use http::{HeaderMap, HeaderValue, header::AUTHORIZATION, request::Parts};
use parking_lot::RwLock;

pub(crate) use self::channel::Channel;
use self::key_store::KeyStore;
pub use self::settings::{ClusterAccessArgs, StandaloneAccessArgs};
use super::client::Client;
use crate::common::{call::check_function, error::CallError};

#[derive(Clone)]
pub struct Access(Arc<Shared>);

struct Shared {
    mode: Mode,
    key_store: Arc<KeyStore>,
    takes_cleartext: bool,
    hosts: Option<hosts::Hosts>,
    /// The functions with `access: Public`, wherever they run.
    public: RwLock<HashSet<String>>,
}

enum Mode {
    /// Any program on this machine may call, and root may do the rest.
    Loopback,
    /// One token allows everything.
    SharedToken,
    Kubernetes(Box<Decisions>),
}

/// What let a call in. `Authorization` is the function's unless it was that.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AdmittedBy {
    Authorization,
    Other,
}

impl Access {
    fn new(
        mode: Mode,
        key_store: Arc<KeyStore>,
        takes_cleartext: bool,
        domain: Option<Domain>,
    ) -> Self {
        Self(Arc::new(Shared {
            hosts: domain.map(|it| hosts::Hosts::new(it, key_store.has_own_certificate())),
            mode,
            key_store,
            takes_cleartext,
            public: RwLock::default(),
        }))
    }

    pub fn set_public(&self, function: &str, is_public: bool) {
        let mut public = self.0.public.write();
        match is_public {
            true => public.insert(function.to_owned()),
            false => public.remove(function),
        };
    }

    /// Lets a call in. It never looks whether the function exists, so a refusal cannot tell.
    pub(crate) async fn admit(
        &self,
        head: &Parts,
        client: &Client,
        function: &str,
    ) -> Result<AdmittedBy, CallError> {
        self.screen(head, client)?;
        check_function(function)?;
        if matches!(self.0.mode, Mode::Loopback) || self.0.public.read().contains(function) {
            return Ok(AdmittedBy::Other);
        }
        self.authorise(head, client, Some(Right::invoke(function)))
            .await?;
        Ok(credential(head, client)?.1)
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
        client: &Client,
        right: impl Into<Option<Right<'a>>>,
    ) -> Result<(), CallError> {
        self.screen(head, client)?;
        Ok(self.authorise(head, client, right.into()).await?)
    }

    /// Whether somebody may have a right in one namespace and lack it in another.
    pub(crate) fn tells_namespaces_apart(&self) -> bool {
        matches!(self.0.mode, Mode::Kubernetes(_))
    }

    /// What is refused whatever the credential and the function.
    fn screen(&self, head: &Parts, client: &Client) -> Result<(), CallError> {
        if !client.channel.is_tls && !self.0.takes_cleartext {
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
        client: &Client,
        right: Option<Right<'_>>,
    ) -> Result<(), Refusal> {
        let is_admin = right.is_some_and(|right| right.is_admin());
        let forbidden = |cause: &str| Err(Refusal::Forbidden(cause.to_owned()));
        match &self.0.mode {
            Mode::Loopback if !is_admin || client.channel.is_roots().await => Ok(()),
            Mode::Loopback => forbidden("only root may look into this node: use sudo"),
            Mode::SharedToken => match credential(head, client)?.0 {
                Credential::Token(token) if self.0.key_store.is_shared_token(token) => Ok(()),
                Credential::Token(_) => Err(Refusal::unauthenticated(
                    "the token is not the one in the node's --token-file",
                )),
                Credential::Gateway(_) if is_admin => forbidden("a gateway may only make calls"),
                Credential::Gateway(_) | Credential::Account { .. } => Ok(()),
            },
            Mode::Kubernetes(decisions) => {
                decisions.check(credential(head, client)?.0, right).await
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

fn credential<'a>(
    head: &'a Parts,
    client: &'a Client,
) -> Result<(Credential<'a>, AdmittedBy), Refusal> {
    let ours = head.headers.get(header::AUTHORIZATION);
    let ours = ours.map(|value| Credential::Token(bearer(value).unwrap_or(value.as_bytes())));
    let other = ours.or_else(|| client.channel.gateway().map(Credential::Gateway));
    let common = || bearer(head.headers.get(AUTHORIZATION)?).map(Credential::Token);
    (other.map(|credential| (credential, AdmittedBy::Other)))
        .or_else(|| Some((common()?, AdmittedBy::Authorization)))
        .ok_or_else(|| {
            Refusal::unauthenticated(
                "no credential: send `Bearer TOKEN` in Corelane-Authorization or Authorization",
            )
        })
}

fn bearer(value: &HeaderValue) -> Option<&[u8]> {
    let (scheme, token) = value.as_bytes().split_at_checked("Bearer ".len())?;
    (scheme.eq_ignore_ascii_case(b"Bearer ")).then(|| token.trim_ascii())
}
