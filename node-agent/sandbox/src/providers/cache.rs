//! Keeps a plugin's answers for as long, and for as many images, as it says.

use std::{collections::HashMap, sync::Arc};

use tokio::time::Instant;

use super::plugin::{Answer, Auth, Scope};

fn key(scope: Scope, repository: &str) -> &str {
    match scope {
        Scope::Image => repository,
        Scope::Registry => repository.split('/').next().unwrap_or_default(),
        Scope::Global => "",
    }
}

#[derive(Default)]
pub(super) struct Cache(HashMap<String, (Arc<Auth>, Instant)>);

impl Cache {
    pub(super) fn get(&mut self, repository: &str, now: Instant) -> Option<Arc<Auth>> {
        self.0.retain(|_, (_, until)| *until > now);
        let mut scopes = [Scope::Image, Scope::Registry, Scope::Global].into_iter();
        let (auth, _) = scopes.find_map(|scope| self.0.get(key(scope, repository)))?;
        Some(auth.clone())
    }

    pub(super) fn keep(&mut self, repository: &str, answer: Answer, now: Instant) -> Arc<Auth> {
        let (key, auth) = (key(answer.scope, repository), Arc::new(answer.auth));
        (self.0).insert(key.to_owned(), (auth.clone(), now + answer.keep_for));
        auth
    }
}
