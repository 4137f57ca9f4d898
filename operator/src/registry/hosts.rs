//! Which hosts one lookup may ask. Every request is judged, redirects and token services too.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use corelane_model::{
    EgressPolicy, NodePolicy, Reach,
    registry::{DOCKER_HUB, Listing, host_listing},
};
use reqwest::{
    Url,
    dns::{Addrs, Name, Resolve, Resolving},
};

use super::args::RegistryArgs;

const DOCKER_HUB_TOKENS: &str = "auth.docker.io";

pub(super) struct Hosts<'a> {
    pub(super) args: &'a RegistryArgs,
    /// Those that admit the function. What any of them allows is allowed.
    pub(super) policies: &'a [Arc<NodePolicy>],
}

/// The addresses at which a host may be asked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    /// The platform team named it, so it may be inside their network.
    Named,
    /// Anybody may have chosen its name, and what that resolves to.
    Public(EgressPolicy),
}

impl Hosts<'_> {
    pub(super) fn scope(&self, url: &Url) -> Result<Scope> {
        let host = url.host_str().context("the registry sent us to no host")?;
        let port = url.port_or_known_default().unwrap_or_default();
        let with_port = format!("{host}:{port}");
        let name = match url.port() {
            None if host == DOCKER_HUB_TOKENS => DOCKER_HUB,
            None => host,
            Some(_) => &with_port,
        };
        let is_among = |hosts: &[String]| hosts.iter().any(|it| it == name || *it == with_port);
        let listings = self.policies.iter().flat_map(|policy| {
            [name, &with_port].map(|name| host_listing(policy.registries.as_deref(), name))
        });
        let listing = listings.max().unwrap_or(Listing::Absent);
        ensure!(
            listing > Listing::Absent,
            "the lookup leads to {name}, which the FunctionPolicy's registries do not list"
        );
        let is_insecure = is_among(&self.args.insecure);
        ensure!(
            url.scheme() == "https" || (url.scheme() == "http" && is_insecure),
            "the lookup leads to {name} without TLS, which needs --insecure-registry"
        );
        if listing == Listing::ByName || is_insecure {
            return Ok(Scope::Named);
        }
        let private = self.policies.iter().flat_map(|it| &it.egress.private);
        Ok(Scope::Public(EgressPolicy {
            private: private.copied().collect(),
            ..EgressPolicy::default()
        }))
    }
}

impl Scope {
    /// Fails if any address of `host` is out of scope. Errors name none, as tenants read them.
    pub(super) async fn addresses(&self, host: &str) -> Result<Vec<SocketAddr>> {
        let found = tokio::net::lookup_host((host.trim_matches(['[', ']']), 0)).await;
        let addresses: Vec<_> = found.context("cannot resolve its name")?.collect();
        (addresses.iter()).try_for_each(|address| self.check(host, address.ip()))?;
        Ok(addresses)
    }

    fn check(&self, host: &str, address: IpAddr) -> Result<()> {
        let reach = match self {
            Self::Named => EgressPolicy::default().reach(address),
            Self::Public(policy) => policy.reach(address),
        };
        let is_inside = reach == Reach::Private || address.to_canonical().is_loopback();
        match self {
            _ if reach == Reach::Public => Ok(()),
            Self::Named if is_inside => Ok(()),
            Self::Public(_) if is_inside => bail!(
                "{host} has a private address, so the FunctionPolicy's registries must list it \
                 by name"
            ),
            _ => bail!("{host} has a link-local or reserved address, which no policy allows"),
        }
    }
}

/// A name may resolve differently each time, so the answer that is dialled is judged too.
impl Resolve for Scope {
    fn resolve(&self, name: Name) -> Resolving {
        let scope = self.clone();
        Box::pin(async move {
            let addresses = scope.addresses(name.as_str()).await?;
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests;
