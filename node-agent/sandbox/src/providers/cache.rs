//! Keeps a plugin's answers for as long, and for as many images, as it says.

use std::{collections::HashMap, sync::Arc};

use serde::Deserialize;
use tokio::time::Instant;

use super::plugin::{Answer, Auth};

#[derive(Clone, Copy, Deserialize)]
pub(super) enum Scope {
    Image,
    Registry,
    Global,
}

impl Scope {
    fn key(self, repository: &str) -> &str {
        match self {
            Self::Image => repository,
            Self::Registry => repository.split('/').next().unwrap_or_default(),
            Self::Global => "",
        }
    }
}

#[derive(Default)]
pub(super) struct Cache(HashMap<String, (Arc<Auth>, Instant)>);

impl Cache {
    pub(super) fn get(&mut self, repository: &str, now: Instant) -> Option<Arc<Auth>> {
        self.0.retain(|_, (_, until)| *until > now);
        let mut scopes = [Scope::Image, Scope::Registry, Scope::Global].into_iter();
        let (auth, _) = scopes.find_map(|scope| self.0.get(scope.key(repository)))?;
        Some(auth.clone())
    }

    pub(super) fn keep(&mut self, repository: &str, answer: Answer, now: Instant) -> Arc<Auth> {
        let (key, auth) = (answer.scope.key(repository), Arc::new(answer.auth));
        (self.0).insert(key.to_owned(), (auth.clone(), now + answer.keep_for));
        auth
    }
}
