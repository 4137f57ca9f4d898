//! Keeps each function's ServiceAccount tokens fresh. They are held in memory alone.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    time::Duration,
};

use corelane_model::{Revision, Token, TokenRequest, backoff};

use super::{
    clock::{Clock, Timer},
    key::Key,
    messages::{IssuedToken, Task},
};

/// Nothing tells us that a missing ServiceAccount has been made.
const LONGEST_RETRY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Tokens {
    by_function: HashMap<Key, FunctionTokens>,
    due: VecDeque<(Key, TokenRequest)>,
}

/// One for each token that the stable or the latest revision needs.
#[derive(Default)]
pub(super) struct FunctionTokens(BTreeMap<TokenRequest, Renewal>);

#[derive(Default)]
struct Renewal {
    token: Option<Token>,
    /// Why the last attempt failed.
    error: Option<String>,
    failures: u32,
    /// `None` while a request is under way.
    due: Option<Duration>,
}

impl Tokens {
    pub(super) fn of(&self, key: &Key) -> &FunctionTokens {
        static NONE: FunctionTokens = FunctionTokens(BTreeMap::new());
        self.by_function.get(key).unwrap_or(&NONE)
    }

    /// Asks for the tokens that the function's revisions need, and forgets the others.
    pub(super) fn follow<'a>(&mut self, key: &Key, revisions: impl Iterator<Item = &'a Revision>) {
        let wanted = requests(revisions);
        if wanted.is_empty() {
            return self.forget(key);
        }
        let held = &mut self.by_function.entry(key.clone()).or_default().0;
        held.retain(|request, _| wanted.contains(request));
        for request in wanted {
            if !held.contains_key(request) {
                held.insert(request.clone(), Renewal::default());
                self.due.push_back((key.clone(), request.clone()));
            }
        }
    }

    pub(super) fn forget(&mut self, key: &Key) {
        self.by_function.remove(key);
    }

    pub(super) fn poll_task(&mut self) -> Option<Task> {
        let (key, request) = self.due.pop_front()?;
        Some(Task::IssueToken(key, request))
    }

    /// Says whether agents must hear of it.
    pub(super) fn take(
        &mut self,
        key: &Key,
        request: TokenRequest,
        issued: Result<IssuedToken, String>,
        clock: &mut Clock,
    ) -> bool {
        let Some(renewal) = self.renewal(key, &request) else {
            return false;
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
        renewal.due = Some(clock.now() + delay);
        clock.set_timer(delay, Timer::Token(key.clone(), request));
        concerns_agents
    }

    pub(super) fn renew(&mut self, key: Key, request: TokenRequest, clock: &Clock) {
        let renewal = self.renewal(&key, &request);
        // An earlier Function of this name may have set the timer.
        if renewal.is_some_and(|it| it.due.take_if(|due| *due <= clock.now()).is_some()) {
            self.due.push_back((key, request));
        }
    }

    fn renewal(&mut self, key: &Key, request: &TokenRequest) -> Option<&mut Renewal> {
        self.by_function.get_mut(key)?.0.get_mut(request)
    }
}

impl FunctionTokens {
    pub(super) fn for_revisions<'a>(
        &self,
        revisions: impl Iterator<Item = &'a Revision>,
    ) -> Vec<Token> {
        let requests = requests(revisions).into_iter();
        let tokens = requests.filter_map(|request| self.0.get(request)?.token.clone());
        tokens.collect()
    }

    /// Whether a first request has yet to be answered.
    pub(super) fn are_coming(&self) -> bool {
        (self.0.values()).any(|it| it.token.is_none() && it.error.is_none())
    }

    /// A token that cannot be renewed counts only if it does not last past `needed_until`.
    pub(super) fn problem(&self, revision: &Revision, needed_until: Duration) -> Option<String> {
        revision.tokens.iter().find_map(|mount| {
            let Renewal { token, error, .. } = self.0.get(&mount.request)?;
            let verb = match token {
                Some(token) if token.expires > needed_until => return None,
                Some(_) => "renew the",
                None => "get a",
            };
            let (request, error) = (&mount.request, error.as_ref()?);
            Some(format!("cannot {verb} {request}: {error}"))
        })
    }
}

fn requests<'a>(revisions: impl Iterator<Item = &'a Revision>) -> BTreeSet<&'a TokenRequest> {
    let mounts = revisions.flat_map(|revision| &revision.tokens);
    mounts.map(|mount| &mount.request).collect()
}
