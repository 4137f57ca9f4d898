//! One lookup, by the OCI distribution spec and Docker's token authentication.

use anyhow::{Context, Result, bail, ensure};
use corelane_crds::RegistryAuth;
use http::{
    Method, StatusCode,
    header::{ACCEPT, WWW_AUTHENTICATE},
};
use oci_spec::distribution::Reference;
use reqwest::{Client, RequestBuilder, Response};
use serde::Deserialize;
use sha2::{Digest, Sha256};

const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";
const MAX_BODY_BYTES: usize = 4 << 20;

pub(super) struct Lookup<'a> {
    client: &'a Client,
    url: String,
    repository: &'a str,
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
        client: &'a Client,
        scheme: &str,
        image: &'a Reference,
        auth: Option<&'a RegistryAuth>,
    ) -> Self {
        let (host, repository) = (image.resolve_registry(), image.repository());
        let tag = image.tag().unwrap_or("latest");
        Self {
            client,
            url: format!("{scheme}://{host}/v2/{repository}/manifests/{tag}"),
            repository,
            auth,
        }
    }

    pub(super) async fn digest(self) -> Result<String> {
        // HEAD does not count against Docker Hub's limit on pulls.
        let mut credential = Credential::None;
        let mut reply = self.manifest(Method::HEAD, &credential).await?;
        if reply.status() == StatusCode::UNAUTHORIZED {
            credential = self.answer_challenge(&reply).await?;
            reply = self.manifest(Method::HEAD, &credential).await?;
        }
        self.check(&reply)?;
        let stated = reply.headers().get("docker-content-digest");
        if let Some(digest) = stated
            .and_then(|it| it.to_str().ok())
            .filter(|it| is_digest(it))
        {
            return Ok(digest.into());
        }
        let manifest = self
            .body(self.manifest(Method::GET, &credential).await?)
            .await?;
        let hex = Sha256::digest(manifest)
            .into_iter()
            .map(|byte| format!("{byte:02x}"));
        Ok(format!("sha256:{}", hex.collect::<String>()))
    }

    async fn manifest(&self, method: Method, credential: &Credential) -> Result<Response> {
        let request = self
            .client
            .request(method, &self.url)
            .header(ACCEPT, MANIFEST_TYPES);
        send(match credential {
            Credential::None => request,
            Credential::Password => self.with_password(request),
            Credential::Token(token) => request.bearer_auth(token),
        })
        .await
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
        let scope = format!("repository:{}:pull", self.repository);
        let query = [("service", parameter("service")), ("scope", Some(scope))];
        let reply = send(self.with_password(self.client.get(realm).query(&query))).await?;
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

async fn send(request: RequestBuilder) -> Result<Response> {
    request.send().await.map_err(|error| {
        let cause = anyhow::Error::from(error).root_cause().to_string();
        let hint = match cause.contains("corrupt message") {
            true => " (for plain HTTP, the operator needs --insecure-registry)",
            false => "",
        };
        anyhow::anyhow!("the operator cannot reach the registry: {cause}{hint}")
    })
}

fn is_digest(text: &str) -> bool {
    let hex = text.strip_prefix("sha256:").unwrap_or_default();
    hex.len() == 64
        && hex
            .bytes()
            .all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
}
