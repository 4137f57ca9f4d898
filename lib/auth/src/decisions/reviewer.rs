//! Keeps one decision fresh, with one request at a time.

use std::{pin::pin, sync::Arc, time::Duration};

use k8s_openapi::api::authorization::v1::SubjectAccessReviewSpec;
use kube::Client;
use tokio::{
    sync::{Semaphore, watch},
    time::{Instant, timeout},
};

use super::{
    cache::{Caller, Slot},
    progress::{Failure, Request},
    rate_limit::Ticket,
};
use crate::{Refusal, Tokens, api};

const MAX_WAIT_FOR_TURN: Duration = Duration::from_secs(15);
/// An API server that takes longer counts as away, until it answers.
const PATIENCE: Duration = Duration::from_secs(2);
/// How long that holds with no further sign.
const AWAY_FOR: Duration = Duration::from_secs(20);
const PARALLEL_REQUESTS: usize = 16;

pub(super) enum Question {
    Token(String),
    Access(Box<SubjectAccessReviewSpec>),
}

pub(super) struct Reviewer {
    client: Client,
    tokens: Tokens,
    lifetime: Duration,
    requests: Semaphore,
    /// When the API server last let us down, unless it has answered since.
    away: watch::Sender<Option<Instant>>,
}

impl Reviewer {
    pub(super) fn new(client: Client, tokens: Tokens, lifetime: Duration) -> Self {
        Self {
            client,
            tokens,
            lifetime,
            requests: Semaphore::new(PARALLEL_REQUESTS),
            away: watch::Sender::new(None),
        }
    }

    /// A grant is renewed in the background from half its age, so a busy caller never waits.
    pub(super) async fn decide(
        self: &Arc<Self>,
        slot: &Arc<Slot>,
        question: impl FnOnce() -> Question,
    ) -> Result<bool, Refusal> {
        let arrival = Instant::now();
        if let Some(granted) = slot.progress.borrow().within(self.lifetime / 2, arrival) {
            return Ok(granted);
        }
        self.start(slot, question, arrival);
        match self.conclude(slot, arrival) {
            Some(outcome) => outcome,
            None => Box::pin(self.wait(slot, arrival)).await,
        }
    }

    async fn wait(&self, slot: &Slot, arrival: Instant) -> Result<bool, Refusal> {
        let (mut progress, mut away) = (slot.progress.subscribe(), self.away.subscribe());
        loop {
            if let Some(outcome) = self.conclude(slot, arrival) {
                return outcome;
            }
            tokio::select! {
                _ = progress.changed() => {}
                _ = away.changed() => {}
            }
        }
    }

    /// `None` while there is something to wait for.
    fn conclude(&self, slot: &Slot, arrival: Instant) -> Option<Result<bool, Refusal>> {
        let progress = *slot.progress.borrow();
        let last = progress.last.map(|(granted, _)| granted);
        let is_away = || self.away.borrow().is_some_and(|at| at.elapsed() < AWAY_FOR);
        let usable = progress.within(self.lifetime, arrival);
        if let Some(granted) = usable.or_else(|| last.filter(|_| is_away())) {
            return Some(Ok(granted));
        }
        // A long queue is no reason to go by an old grant: its holder may be the one who fills it.
        match progress.request {
            Request::Pending => None,
            Request::Failed(Failure::Throttled, _) => Some(Err(Refusal::Throttled)),
            Request::Failed(Failure::NoAnswer, _) => Some(Err(Refusal::Undecided)),
            Request::Idle => Some(last.ok_or(Refusal::Undecided)),
        }
    }

    fn start(self: &Arc<Self>, slot: &Arc<Slot>, ask: impl FnOnce() -> Question, now: Instant) {
        let mut ticket = None;
        slot.progress.send_if_modified(|progress| {
            if progress.is_due(self.lifetime / 2, now) {
                let is_renewal = progress.granted_at().is_some();
                ticket = slot.caller.rate_limit.enter(is_renewal);
                progress.request = match ticket {
                    Some(_) => Request::Pending,
                    None => Request::Failed(Failure::Throttled, now),
                };
            }
            false
        });
        let Some(ticket) = ticket else {
            return;
        };
        let (reviewer, slot, question) = (self.clone(), slot.clone(), ask());
        tokio::spawn(async move {
            let outcome = reviewer.ask(ticket, &slot.caller, question).await;
            slot.progress.send_modify(|progress| match outcome {
                Ok(decision) => (progress.last, progress.request) = (Some(decision), Request::Idle),
                Err(failure) => progress.request = Request::Failed(failure, Instant::now()),
            });
        });
    }

    async fn ask(
        &self,
        ticket: Ticket,
        caller: &Caller,
        question: Question,
    ) -> Result<(bool, Instant), Failure> {
        let turn = timeout(MAX_WAIT_FOR_TURN, ticket.pass(self.requests.acquire())).await;
        let _turn = turn.map_err(|_| Failure::Throttled)?;
        let asked = Instant::now();
        let mut review = pin!(self.review(caller, question));
        let answer = match timeout(PATIENCE, &mut review).await {
            Ok(answer) => answer,
            Err(_) => {
                self.miss("it is slow to answer");
                review.await
            }
        };
        match answer {
            Err(error) if !api::is_rejection(&error) => {
                self.miss(&format!("{error:#}"));
                Err(Failure::NoAnswer)
            }
            answer => {
                if self.away.send_if_modified(|away| away.take().is_some()) {
                    tracing::info!("the API server reviews callers again");
                }
                Ok((answer.unwrap_or(false), asked))
            }
        }
    }

    async fn review(&self, caller: &Caller, question: Question) -> anyhow::Result<bool> {
        match question {
            Question::Token(token) => {
                let user = self.tokens.review(&token).await?;
                Ok(user.map(|user| *caller.user.lock() = user).is_some())
            }
            Question::Access(question) => {
                let user = caller.user.lock().clone();
                api::review_access(&self.client, user, *question).await
            }
        }
    }

    fn miss(&self, cause: &str) {
        if self.away.send_replace(Some(Instant::now())).is_none() {
            tracing::warn!("going by earlier decisions, for want of the API server: {cause}");
        }
    }
}
