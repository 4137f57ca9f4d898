//! Who may do what: the API server's reviews, asked sparingly and remembered.

mod cache;
mod progress;
mod rate_limit;
mod reviewer;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::authentication::v1::UserInfo;
use kube::Client;
use parking_lot::RwLock;

use self::{
    cache::{Cache, Caller, Key, Kind, Slot},
    reviewer::{Question, Reviewer},
};
use crate::{AUDIENCE, Refusal, Right, Tokens, jwt};

/// Prefixed, so that the gateways' authority cannot name any other user.
const GATEWAY_USER: &str = "corelane:gateway:";
const GATEWAY_GROUP: &str = "corelane:gateways";
const CREDENTIAL_ID: &str = "authentication.kubernetes.io/credential-id";

#[derive(Clone, Copy)]
pub enum Credential<'a> {
    Token(&'a [u8]),
    /// The name in a client certificate that has been verified.
    Gateway(&'a str),
    /// The ServiceAccount of a function, which the node knows by its sandbox.
    Account {
        namespace: &'a str,
        name: &'a str,
    },
}

pub struct Decisions {
    tokens: Tokens,
    reviewer: Arc<Reviewer>,
    cache: RwLock<Cache>,
}

impl Decisions {
    /// A grant is good for `lifetime`, and for longer only while the API server is away.
    pub fn new(client: Client, lifetime: Duration) -> Self {
        let tokens = Tokens::new(client.clone(), AUDIENCE);
        Self {
            reviewer: Arc::new(Reviewer::new(client, tokens.clone(), lifetime)),
            tokens,
            cache: RwLock::default(),
        }
    }

    /// With no right, it only checks the credential. A known caller costs no allocation.
    pub async fn check(
        &self,
        credential: Credential<'_>,
        right: Option<Right<'_>>,
    ) -> Result<(), Refusal> {
        let identity = self.identity(credential).await?;
        let (caller, Some(right)) = (&identity.caller, right) else {
            return Ok(());
        };
        let [verb, subresource, scope] = right.words().map(str::as_bytes);
        let key = Key::of(&[caller.key.as_ref(), verb, subresource, scope]);
        let slot = match self.find(&key) {
            Some(slot) => slot,
            None if caller.rate_limit.is_full() => return Err(Refusal::Throttled),
            None => (self.cache.write()).add(key, caller.clone(), Kind::Right),
        };
        let question = || Question::Access(Box::new(right.question()));
        match self.reviewer.decide(&slot, question).await? {
            true => Ok(()),
            false => Err(Refusal::Forbidden(format!(
                "{} may not {right}",
                caller.name
            ))),
        }
    }

    /// The user, with the id by which the API server's audit log shows who asked for the token.
    pub async fn describe(&self, credential: Credential<'_>) -> Result<String, Refusal> {
        let identity = self.identity(credential).await?;
        let (name, user) = (&identity.caller.name, identity.caller.user.lock());
        let id = (user.extra.as_ref()).and_then(|extra| extra.get(CREDENTIAL_ID)?.first());
        Ok(id.map_or_else(|| name.clone(), |id| format!("{name} {id}")))
    }

    async fn identity(&self, credential: Credential<'_>) -> Result<Arc<Slot>, Refusal> {
        match credential {
            Credential::Token(token) => self.identify(token).await,
            Credential::Gateway(name) => Ok(self.gateway(name)),
            Credential::Account { namespace, name } => Ok(self.account(namespace, name)),
        }
    }

    async fn identify(&self, token: &[u8]) -> Result<Arc<Slot>, Refusal> {
        let key = Key::of(&[b"token", token]);
        let slot = match self.find(&key) {
            Some(slot) => slot,
            None => {
                let claims = Box::pin(self.tokens.verify(token)).await?;
                self.add_caller(key, claims.subject, claims.expires, UserInfo::default())
            }
        };
        if slot.caller.has_expired() {
            return Err(jwt::expired());
        }
        let question = || Question::Token(String::from_utf8_lossy(token).into_owned());
        match self.reviewer.decide(&slot, question).await? {
            true => Ok(slot),
            false => Err(Refusal::unauthenticated(
                "the API server does not accept the token: its account or pod may be gone",
            )),
        }
    }

    fn gateway(&self, name: &str) -> Arc<Slot> {
        let key = Key::of(&[b"gateway", name.as_bytes()]);
        self.find(&key)
            .unwrap_or_else(|| self.trust(key, format!("{GATEWAY_USER}{name}"), &[GATEWAY_GROUP]))
    }

    /// With the groups that its token would give it.
    fn account(&self, namespace: &str, name: &str) -> Arc<Slot> {
        let key = Key::of(&[b"account", namespace.as_bytes(), name.as_bytes()]);
        self.find(&key).unwrap_or_else(|| {
            let neighbours = format!("system:serviceaccounts:{namespace}");
            let groups = [
                "system:serviceaccounts",
                &neighbours,
                "system:authenticated",
            ];
            self.trust(
                key,
                format!("system:serviceaccount:{namespace}:{name}"),
                &groups,
            )
        })
    }

    fn trust(&self, key: Key, name: String, groups: &[&str]) -> Arc<Slot> {
        let user = UserInfo {
            username: Some(name.clone()),
            groups: Some(groups.iter().map(|group| group.to_string()).collect()),
            ..UserInfo::default()
        };
        self.add_caller(key, name, u64::MAX, user)
    }

    fn add_caller(&self, key: Key, name: String, expires: u64, user: UserInfo) -> Arc<Slot> {
        let mut cache = self.cache.write();
        let caller = Caller {
            key,
            rate_limit: cache.buckets.of(tenant(&name), &name),
            name,
            expires,
            user: user.into(),
        };
        cache.add(key, Arc::new(caller), Kind::Identity)
    }

    fn find(&self, key: &Key) -> Option<Arc<Slot>> {
        self.cache.read().get(key)
    }
}

/// Who could have made more callers like this one: a ServiceAccount's namespace, or the gateways' authority.
fn tenant(user: &str) -> &str {
    user.rfind(':').map_or("", |colon| &user[..=colon])
}
