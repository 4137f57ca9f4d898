//! Agents take only ServiceAccount tokens for their own audience, so a user borrows an account.
//! The API server decides who may.

use std::{fmt, sync::Arc, time::Duration};

use anyhow::Context;
use corelane_auth::{AUDIENCE, files};
use http::HeaderValue;
use k8s_openapi::api::{
    authentication::v1::{TokenRequest, TokenRequestSpec},
    core::v1::ServiceAccount,
};
use kube::{Api, api::PostParams};
use parking_lot::RwLock;

use super::{api::status_of, installation::Installation};
use crate::exit::Exit;

/// The least that Kubernetes allows.
const LIFETIME: Duration = Duration::from_mins(10);
/// Leaves room for two renewals to fail.
const RENEWAL: Duration = Duration::from_secs(180);

/// A header, which is replaced when its token is renewed.
pub(crate) type Token = Arc<RwLock<HeaderValue>>;

/// Most commands show their token to every node. The right to exec opens functions' Secrets, so
/// it has an account of its own.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Purpose {
    #[default]
    Usual,
    /// For this long, in which the token cannot be renewed.
    Exec(Duration),
}

impl Purpose {
    /// Of the names of its role and its accounts.
    fn suffix(self) -> &'static str {
        match self {
            Self::Usual => "cli",
            Self::Exec(_) => "exec",
        }
    }

    fn lifetime(self) -> Duration {
        match self {
            Self::Usual => LIFETIME,
            Self::Exec(time) => LIFETIME + time,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Account {
    installation: Installation,
    namespace: String,
    name: String,
    purpose: Purpose,
}

impl Account {
    /// The one that is named; or else the release's, which is for administrators; or else the
    /// namespace's.
    pub(crate) async fn choose(
        installation: &Installation,
        named: Option<&str>,
        purpose: Purpose,
    ) -> anyhow::Result<(Self, HeaderValue)> {
        let cluster = &installation.cluster;
        let account = |namespace: &str, name: &str| Self {
            installation: installation.clone(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            purpose,
        };
        // Whatever the release is called.
        let usual = format!("corelane-{}", purpose.suffix());
        let own = account(&cluster.namespace, named.unwrap_or(&usual));
        if named.is_none() {
            let shared = account(&installation.namespace, &installation.role(purpose));
            match shared.request().await {
                Ok(granted) => return Ok((shared, header(granted)?)),
                Err(error) if matches!(status_of(&error), Some(403 | 404)) => {}
                Err(error) => return Err(cluster.failure(error)),
            }
        }
        match own.request().await {
            Ok(granted) => Ok((own, header(granted)?)),
            Err(error) => Err(own.explain(error)),
        }
    }

    pub(crate) async fn renew(self, token: Token) {
        loop {
            tokio::time::sleep(RENEWAL).await;
            if let Ok(Ok(renewed)) = self.request().await.map(header) {
                *token.write() = renewed;
            }
        }
    }

    /// How it gets its rights in the command's namespace.
    pub(crate) fn grant(&self) -> String {
        let cluster = &self.installation.cluster;
        let (kubectl, namespace) = (cluster.kubectl(), &cluster.namespace);
        let role = self.installation.role(self.purpose);
        // One account may need both roles.
        let binding = match self.name == role {
            true => role.clone(),
            false => format!("{}-{role}", self.name),
        };
        format!(
            "An admin of the namespace can grant that:\n  \
             {kubectl} create rolebinding {binding} --namespace {namespace} --clusterrole {role} \
             --serviceaccount {}:{}",
            self.namespace, self.name
        )
    }

    async fn request(&self) -> kube::Result<TokenRequest> {
        let request = TokenRequest {
            spec: TokenRequestSpec {
                audiences: vec![AUDIENCE.to_owned()],
                expiration_seconds: self.purpose.lifetime().as_secs().try_into().ok(),
                bound_object_ref: None,
            },
            ..TokenRequest::default()
        };
        let client = self.installation.cluster.client.clone();
        let accounts = Api::<ServiceAccount>::namespaced(client, &self.namespace);
        (accounts.create_token_request(&self.name, &PostParams::default(), &request)).await
    }

    fn explain(&self, error: kube::Error) -> anyhow::Error {
        let (namespace, name) = (&self.namespace, &self.name);
        Exit::Access.because(match status_of(&error) {
            Some(403) => format!(
                "you may not create serviceaccounts/token for {self}\n\
                 The role `edit` has that right. Check --namespace, or ask its admin for the role."
            ),
            Some(404) => format!(
                "there is no ServiceAccount {self} to get a token for. Make it:\n  \
                 {} create serviceaccount {name} --namespace {namespace}\n\
                 It needs rights to functions. {}",
                self.installation.cluster.kubectl(),
                self.grant()
            ),
            _ => return self.installation.cluster.failure(error),
        })
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl Installation {
    /// The name of a ClusterRole, and of the account that has it everywhere.
    fn role(&self, purpose: Purpose) -> String {
        format!("{}-{}", self.name, purpose.suffix())
    }
}

fn header(granted: TokenRequest) -> anyhow::Result<HeaderValue> {
    let status = granted.status.context("the API server gave no token")?;
    files::bearer(&status.token)
}
