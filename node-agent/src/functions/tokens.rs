//! Functions' ServiceAccount tokens, on their way from the operator into sandboxes.

use std::{
    collections::{BTreeMap, HashMap},
    time::{Duration, UNIX_EPOCH},
};

use corelane_model::{Mount, Revision, Token, TokenMount, TokenRequest};
use parking_lot::Mutex;
use tokio::{sync::watch, time::timeout};

use crate::common::error::StartError;

/// How long a start waits for a token that the operator has just asked for.
const MAX_WAIT: Duration = Duration::from_secs(10);
const WRITE_RETRY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Tokens(Mutex<HashMap<String, watch::Sender<Issued>>>);

#[derive(Default)]
struct Issued {
    tokens: BTreeMap<TokenRequest, Token>,
    more_coming: bool,
}

/// One sandbox's token files.
pub(crate) struct Projection {
    source: watch::Receiver<Issued>,
    /// Each with what it was first given.
    files: Vec<(TokenMount, String)>,
}

impl Tokens {
    /// A token that is left out stays until it expires: a new operator has none at first.
    pub(crate) fn set(&self, function: &str, tokens: Vec<Token>, more_coming: bool) {
        let mut all = self.0.lock();
        if tokens.is_empty() && !more_coming && !all.contains_key(function) {
            return;
        }
        all.entry(function.into())
            .or_default()
            .send_modify(|issued| {
                let by_request = tokens.into_iter().map(|it| (it.request.clone(), it));
                issued.tokens.retain(|_, token| is_valid(token));
                issued.tokens.extend(by_request);
                issued.more_coming = more_coming;
            });
    }

    pub(crate) fn secrets(&self, function: &str) -> Vec<String> {
        let all = self.0.lock();
        let issued = all.get(function).map(|it| it.borrow());
        let tokens = issued.iter().flat_map(|it| it.tokens.values());
        tokens.map(|token| token.value.clone()).collect()
    }

    pub(crate) fn forget(&self, function: &str) {
        self.0.lock().remove(function);
    }

    pub(crate) async fn project(&self, revision: &Revision) -> Result<Projection, StartError> {
        let source = self.0.lock().get(&revision.key()).map(|it| it.subscribe());
        let mut source = source.unwrap_or_else(|| watch::channel(Issued::default()).1);
        let is_settled = |issued: &Issued| !issued.more_coming || issued.files(revision).is_ok();
        let _ = timeout(MAX_WAIT, source.wait_for(is_settled)).await;
        let files = source.borrow().files(revision)?;
        Ok(Projection { source, files })
    }
}

impl Issued {
    fn files(&self, revision: &Revision) -> Result<Vec<(TokenMount, String)>, StartError> {
        let file = |mount: &TokenMount| match self.tokens.get(&mount.request) {
            Some(token) if is_valid(token) => Ok((mount.clone(), token.value.clone())),
            _ => Err(StartError::NoToken(mount.request.to_string())),
        };
        revision.tokens.iter().map(file).collect()
    }
}

impl Projection {
    pub(crate) fn mounts(&self) -> impl Iterator<Item = Mount> {
        self.files.iter().map(|(mount, value)| Mount {
            path: mount.path.clone(),
            files: [(mount.file.clone(), value.clone().into_bytes())].into(),
            secret: true,
        })
    }

    /// What a function that fails to start may have printed.
    pub(crate) fn secrets(&self) -> Vec<String> {
        let first = self.files.iter().map(|(_, value)| value.clone());
        let issued = self.source.borrow();
        let latest = issued.tokens.values().map(|token| token.value.clone());
        first.chain(latest).collect()
    }

    /// Has each new token written into the sandbox. It never returns.
    pub(crate) async fn renew<F>(&self, write: impl Fn(TokenMount, String) -> F)
    where
        F: Future<Output = Result<(), String>>,
    {
        let (mut source, mut files) = (self.source.clone(), self.files.clone());
        let mut is_behind = false;
        loop {
            let was_behind = std::mem::take(&mut is_behind);
            for (mount, written) in &mut files {
                let latest = source.borrow().tokens.get(&mount.request).cloned();
                let Some(Token { value, .. }) = latest.filter(|it| it.value != *written) else {
                    continue;
                };
                match write(mount.clone(), value.clone()).await {
                    Ok(()) => *written = value,
                    Err(error) => {
                        if !was_behind {
                            tracing::warn!("cannot renew a {}: {error}", mount.request);
                        }
                        is_behind = true;
                    }
                }
            }
            tokio::select! {
                Ok(()) = source.changed() => {}
                () = tokio::time::sleep(WRITE_RETRY), if is_behind => {}
                else => std::future::pending().await,
            }
        }
    }
}

fn is_valid(token: &Token) -> bool {
    UNIX_EPOCH.elapsed().is_ok_and(|now| now < token.expires)
}
