//! Checks the ServiceAccount tokens of one audience.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::authentication::v1::UserInfo;
use kube::Client;
use parking_lot::RwLock;
use tokio::{sync::Mutex, time::Instant};

use crate::{
    Refusal, api,
    jwt::{self, Claims, Keys},
};

/// Anybody can make up a key id, so this is all that stands between them and the API server.
const FETCH_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Tokens {
    client: Client,
    audience: &'static str,
    keys: Arc<RwLock<Arc<Keys>>>,
    last_fetch: Arc<Mutex<Option<Fetch>>>,
}

#[derive(Clone, Copy)]
struct Fetch {
    ended: Instant,
    succeeded: bool,
}

impl Tokens {
    pub fn new(client: Client, audience: &'static str) -> Self {
        Self {
            client,
            audience,
            keys: Arc::default(),
            last_fetch: Arc::default(),
        }
    }

    /// Checks the signature, audience and expiry here. Only a token that passes deserves a review.
    pub async fn verify(&self, token: &[u8]) -> Result<Claims, Refusal> {
        let check = || {
            let keys = self.keys.read().clone();
            keys.verify(token, self.audience)
        };
        if let Some(claims) = check()? {
            return Ok(claims);
        }
        let is_current = self.refresh_keys().await;
        check()?.ok_or_else(|| match is_current {
            true => jwt::foreign(),
            false => Refusal::Undecided,
        })
    }

    /// Whose token it is, unless its account or pod has gone.
    pub async fn review(&self, token: &str) -> anyhow::Result<Option<UserInfo>> {
        api::review_token(&self.client, token, self.audience).await
    }

    /// Whether the keys are current. A flood of unknown ids only keeps them so.
    async fn refresh_keys(&self) -> bool {
        let mut last = self.last_fetch.clone().lock_owned().await;
        if let Some(fetch) = last.filter(|fetch| fetch.ended.elapsed() < FETCH_INTERVAL) {
            return fetch.succeeded;
        }
        let (client, keys) = (self.client.clone(), self.keys.clone());
        // Others wait for it, so it goes on if this caller hangs up.
        let fetch = tokio::spawn(async move {
            tracing::debug!("fetching the keys that sign tokens");
            let fetched = api::keys(&client).await;
            let succeeded = fetched.is_ok();
            match fetched {
                Ok(fetched) => *keys.write() = Arc::new(fetched),
                Err(_) if last.is_some_and(|last| !last.succeeded) => {}
                Err(error) => tracing::warn!("cannot get the keys that sign tokens: {error:#}"),
            }
            let ended = Instant::now();
            *last = Some(Fetch { ended, succeeded });
            succeeded
        });
        fetch.await.unwrap_or(false)
    }
}
