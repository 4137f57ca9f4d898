//! One lookup, by the OCI distribution spec and Docker's token authentication.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use corelane_model::{RegistryAuth, sha256};
use http::{
    Method, StatusCode,
    header::{ACCEPT, WWW_AUTHENTICATE},
};
use oci_spec::distribution::Reference;
use reqwest::{RequestBuilder, Response};
use serde::Deserialize;

use super::{
    hosts::Hosts,
    manifest::{Part, is_digest, parts_of},
    transport::Transport,
};

const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";
const MAX_BODY_BYTES: usize = 4 << 20;
/// Manifests and configurations of one image, for all platforms.
const MAX_PARTS: usize = 64;

pub(super) struct Lookup<'a> {
    transport: &'a Transport,
    hosts: Hosts<'a>,
    /// Of the repository.
    url: String,
    image: &'a Reference,
    credential: Credential,
    auth: Option<&'a RegistryAuth>,
}

enum Credential {
    None,
    Password,
    Token(String),
}

#[derive(Deserialize)]
struct TokenReply {
    token: Option<String>,
    access_token: Option<String>,
}

impl<'a> Lookup<'a> {
    pub(super) fn new(
        transport: &'a Transport,
        hosts: Hosts<'a>,
        scheme: &str,
        image: &'a Reference,
        auth: Option<&'a RegistryAuth>,
    ) -> Self {
        let (host, repository) = (image.resolve_registry(), image.repository());
        Self {
            transport,
            hosts,
            url: format!("{scheme}://{host}/v2/{repository}"),
            image,
            credential: Credential::None,
            auth,
        }
    }

    pub(super) async fn digest(mut self, is_untrusted: bool) -> Result<String> {
        let name = self.image.digest().or(self.image.tag());
        let path = format!("manifests/{}", name.unwrap_or("latest"));
        // HEAD does not count against Docker Hub's limit on pulls.
        let mut reply = self.ask(Method::HEAD, &path).await?;
        if reply.status() == StatusCode::UNAUTHORIZED {
            self.credential = self.answer_challenge(&reply).await?;
            reply = self.ask(Method::HEAD, &path).await?;
        }
        self.check(&reply)?;
        let stated = reply.headers().get("docker-content-digest");
        let stated = stated.and_then(|it| it.to_str().ok());
        let digest = match self.image.digest().or(stated.filter(|it| is_digest(it))) {
            Some(digest) => digest.to_owned(),
            None => digest_of(&self.get(&path).await?),
        };
        if is_untrusted {
            self.verify_parts(&digest).await?;
        }
        Ok(digest)
    }

    async fn verify_parts(&self, digest: &str) -> Result<()> {
        let (mut pending, mut shown) = (vec![Part::Manifest(digest.into())], BTreeSet::new());
        while let Some(part) = pending.pop() {
            if !shown.insert(part.clone()) {
                continue;
            }
            let (kind, digest) = match &part {
                Part::Manifest(digest) => ("manifests", digest),
                Part::Config(digest) => ("blobs", digest),
            };
            let content = self.get(&format!("{kind}/{digest}")).await?;
            ensure!(
                digest_of(&content) == *digest,
                "the registry does not hold {digest}: what it sent has another digest"
            );
            if let Part::Manifest(_) = part {
                pending.extend(parts_of(&content)?);
            }
            ensure!(
                pending.len() + shown.len() <= MAX_PARTS,
                "the image has over {MAX_PARTS} manifests and configurations"
            );
        }
        Ok(())
    }

    async fn get(&self, path: &str) -> Result<Vec<u8>> {
        self.body(self.ask(Method::GET, path).await?).await
    }

    async fn ask(&self, method: Method, path: &str) -> Result<Response> {
        let url = format!("{}/{path}", self.url);
        let request = self.transport.request(method, &url);
        let request = request.header(ACCEPT, MANIFEST_TYPES);
        self.send(match &self.credential {
            Credential::None => request,
            Credential::Password => self.with_password(request),
            Credential::Token(token) => request.bearer_auth(token),
        })
        .await
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        self.transport.send(&self.hosts, request).await
    }

    async fn answer_challenge(&self, refusal: &Response) -> Result<Credential> {
        let headers = refusal.headers().get_all(WWW_AUTHENTICATE).iter();
        let bearer = headers
            .filter_map(|header| http_auth::parse_challenges(header.to_str().ok()?).ok())
            .flatten()
            .find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"));
        let Some(bearer) = bearer else {
            return Ok(Credential::Password);
        };
        let parameter = |wanted: &str| {
            let found = bearer
                .params
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(wanted));
            found.map(|(_, value)| value.to_unescaped())
        };
        let realm = parameter("realm").context("the registry names no token service")?;
        let scope = format!("repository:{}:pull", self.image.repository());
        let query = [("service", parameter("service")), ("scope", Some(scope))];
        let request = self.transport.request(Method::GET, &realm).query(&query);
        let reply = self.send(self.with_password(request)).await?;
        let reply = serde_json::from_slice::<TokenReply>(&self.body(reply).await?).ok();
        let token = reply.and_then(|reply| reply.token.or(reply.access_token));
        token
            .map(Credential::Token)
            .context("the registry's token service gave no token")
    }

    fn with_password(&self, request: RequestBuilder) -> RequestBuilder {
        match self.auth {
            Some(auth) => request.basic_auth(&auth.username, Some(&auth.password)),
            None => request,
        }
    }

    fn check(&self, reply: &Response) -> Result<()> {
        match (reply.status(), self.auth) {
            (StatusCode::OK, _) => Ok(()),
            (StatusCode::NOT_FOUND, _) => bail!("the registry has no such image or tag"),
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, Some(_)) => {
                bail!("access is denied with the credentials from imagePullSecrets")
            }
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, None) => {
                bail!("access is denied, and imagePullSecrets has no credentials for this registry")
            }
            (status, _) => bail!("the registry answered {status}"),
        }
    }

    async fn body(&self, mut reply: Response) -> Result<Vec<u8>> {
        self.check(&reply)?;
        let mut body = Vec::new();
        while let Some(chunk) = reply.chunk().await? {
            body.extend(chunk);
            ensure!(
                body.len() <= MAX_BODY_BYTES,
                "the registry's reply is over 4Mi"
            );
        }
        Ok(body)
    }
}

fn digest_of(content: &[u8]) -> String {
    format!("sha256:{}", sha256(content))
}
