//! Keeps each function's ServiceAccount tokens fresh. They are held in memory alone.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use corelane_model::{Revision, Token, TokenRequest};

use super::{Index, Key, Target, Task, Timer, writes::Verdict};
use crate::backoff;

/// Nothing tells us that a missing ServiceAccount has been made.
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// One for each token that the stable or the latest revision needs.
#[derive(Default)]
pub(super) struct Tokens(BTreeMap<TokenRequest, Renewal>);

#[derive(Default)]
struct Renewal {
    token: Option<Token>,
    /// Why the last attempt failed.
    error: Option<String>,
    failures: u32,
    /// `None` while a request is under way.
    due: Option<Duration>,
}

pub(crate) struct IssuedToken {
    pub(crate) token: Token,
    pub(crate) renew_in: Duration,
}

impl Tokens {
    pub(super) fn of<'a>(&self, revisions: impl Iterator<Item = &'a Revision>) -> Vec<Token> {
        let requests = requests(revisions).into_iter();
        let tokens = requests.filter_map(|request| self.0.get(request)?.token.clone());
        tokens.collect()
    }

    /// Whether a first request has yet to be answered.
    pub(super) fn are_coming(&self) -> bool {
        (self.0.values()).any(|it| it.token.is_none() && it.error.is_none())
    }

    /// A token that cannot be renewed counts only if it does not last past `needed_until`.
    pub(super) fn problem(&self, revision: &Revision, needed_until: Duration) -> Option<Verdict> {
        revision.tokens.iter().find_map(|mount| {
            let Renewal { token, error, .. } = self.0.get(&mount.request)?;
            let verb = match token {
                Some(token) if token.expires > needed_until => return None,
                Some(_) => "renew the",
                None => "get a",
            };
            let message = format!("cannot {verb} {}: {}", mount.request, error.as_ref()?);
            Some(Verdict::no("TokenUnavailable", message))
        })
    }
}

impl Index {
    /// Asks for the tokens that the function now needs, and forgets the others.
    pub(super) fn follow_tokens(&mut self, key: &Key) {
        let Some(function) = self.functions.get_mut(key) else {
            return;
        };
        let revisions = [function.stable_revision(), function.latest_revision()];
        let revisions = revisions.map(Option::<&_>::cloned);
        let wanted = requests(revisions.iter().flatten().map(|it| &**it));
        let held = &mut function.tokens.0;
        held.retain(|request, _| wanted.contains(request));
        for request in wanted {
            if !held.contains_key(request) {
                held.insert(request.clone(), Renewal::default());
                (self.tasks).push_back(Task::IssueToken(key.clone(), request.clone()));
            }
        }
    }

    pub(super) fn take_token(
        &mut self,
        key: Key,
        request: TokenRequest,
        issued: Result<IssuedToken, String>,
    ) {
        let function = self.functions.get_mut(&key);
        let Some(renewal) = function.and_then(|it| it.tokens.0.get_mut(&request)) else {
            return;
        };
        let concerns_agents = issued.is_ok() || renewal.failures == 0;
        let delay = match issued {
            Ok(IssuedToken { token, renew_in }) => {
                (renewal.token, renewal.error, renewal.failures) = (Some(token), None, 0);
                renew_in
            }
            Err(error) => {
                (renewal.error, renewal.failures) = (Some(error), renewal.failures + 1);
                backoff::delay(renewal.failures, LONGEST_RETRY)
            }
        };
        renewal.due = Some(self.now + delay);
        if concerns_agents {
            self.send_to_all(&key);
        }
        self.writes.mark(Target::Function(key.clone()));
        self.set_timer(delay, Timer::Token(key, request));
    }

    pub(super) fn renew_token(&mut self, key: Key, request: TokenRequest) {
        let function = self.functions.get_mut(&key);
        let renewal = function.and_then(|it| it.tokens.0.get_mut(&request));
        // An earlier Function of this name may have set the timer.
        if renewal.is_some_and(|it| it.due.take_if(|due| *due <= self.now).is_some()) {
            self.tasks.push_back(Task::IssueToken(key, request));
        }
    }

    pub(super) fn unix_time(&self) -> Duration {
        self.origin.as_duration().unsigned_abs() + self.now
    }
}

fn requests<'a>(revisions: impl Iterator<Item = &'a Revision>) -> BTreeSet<&'a TokenRequest> {
    let mounts = revisions.flat_map(|revision| &revision.tokens);
    mounts.map(|mount| &mount.request).collect()
}
