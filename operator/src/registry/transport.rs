//! Sends a lookup's requests, to none but the hosts that it may ask.

use std::{collections::VecDeque, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use http::{
    Method,
    header::{AUTHORIZATION, LOCATION},
};
use hyper_util::client::proxy::matcher::Matcher;
use parking_lot::Mutex;
use reqwest::{Certificate, Client, Request, RequestBuilder, Response, Url, redirect};

use super::hosts::{Hosts, Scope};

const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REDIRECTS: usize = 5;
const MAX_CLIENTS: usize = 8;

pub(super) struct Transport {
    authorities: Vec<Certificate>,
    proxies: Matcher,
    /// For requests that go through the proxy that the environment names.
    proxied: Client,
    /// One for each scope, so that no connection serves a narrower one than it was made for.
    direct: Mutex<VecDeque<(Scope, Client)>>,
}

impl Transport {
    pub(super) fn new(authorities: Vec<Certificate>) -> Result<Self> {
        Ok(Self {
            proxied: client(&authorities, None)?,
            proxies: Matcher::from_env(),
            direct: Mutex::default(),
            authorities,
        })
    }

    pub(super) fn request(&self, method: Method, url: &str) -> RequestBuilder {
        self.proxied.request(method, url)
    }

    pub(super) async fn send(
        &self,
        hosts: &Hosts<'_>,
        request: RequestBuilder,
    ) -> Result<Response> {
        let mut request = request.build().context("the registry gave a bad address")?;
        for _ in 0..=MAX_REDIRECTS {
            let mut next = Request::new(request.method().clone(), request.url().clone());
            next.headers_mut().clone_from(request.headers());
            let client = self.client_for(hosts, request.url()).await?;
            let reply = client.execute(request).await.map_err(unreachable)?;
            let location = reply.headers().get(LOCATION);
            let Some(location) = location.filter(|_| reply.status().is_redirection()) else {
                return Ok(reply);
            };
            let target = location
                .to_str()
                .ok()
                .and_then(|to| next.url().join(to).ok());
            let target = target.context("the registry redirects to a bad address")?;
            if target.origin() != next.url().origin() {
                next.headers_mut().remove(AUTHORIZATION);
            }
            *next.url_mut() = target;
            request = next;
        }
        bail!("the registry redirects more than {MAX_REDIRECTS} times")
    }

    async fn client_for(&self, hosts: &Hosts<'_>, url: &Url) -> Result<Client> {
        let scope = hosts.scope(url)?;
        let uri = url
            .as_str()
            .parse()
            .context("the registry gave a bad address")?;
        let is_proxied = self.proxies.intercept(&uri).is_some();
        // Our resolver never sees a literal address, or a name that goes to a proxy.
        if !(is_proxied && scope == Scope::Named) {
            scope.addresses(url.host_str().unwrap_or_default()).await?;
        }
        if is_proxied {
            return Ok(self.proxied.clone());
        }
        let mut clients = self.direct.lock();
        if let Some((_, client)) = clients.iter().find(|(its, _)| *its == scope) {
            return Ok(client.clone());
        }
        let client = client(&self.authorities, Some(scope.clone()))?;
        clients.push_front((scope, client.clone()));
        clients.truncate(MAX_CLIENTS);
        Ok(client)
    }
}

fn client(authorities: &[Certificate], direct: Option<Scope>) -> Result<Client> {
    let client = Client::builder()
        .redirect(redirect::Policy::none())
        .tls_certs_merge(authorities.to_vec())
        .user_agent(concat!("corelane-operator/", env!("CARGO_PKG_VERSION")))
        .timeout(TIMEOUT);
    let client = match direct {
        Some(scope) => client.no_proxy().dns_resolver(scope),
        None => client,
    };
    client.build().context("cannot set up TLS for registries")
}

fn unreachable(error: reqwest::Error) -> anyhow::Error {
    let cause = anyhow::Error::from(error).root_cause().to_string();
    let hint = match cause.contains("corrupt message") {
        true => " (for plain HTTP, the operator needs --insecure-registry)",
        false => "",
    };
    anyhow!("the operator cannot reach the registry: {cause}{hint}")
}
