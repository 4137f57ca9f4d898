//! The last decision on one question, and the request for the next.

use std::time::Duration;

use tokio::time::Instant;

/// Short, so that a new RoleBinding works soon.
const DENIAL_LIFETIME: Duration = Duration::from_secs(5);
const RETRY_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    /// Whether it was granted, and when we asked.
    pub(super) last: Option<(bool, Instant)>,
    pub(super) request: Request,
}

#[derive(Clone, Copy, Default)]
pub(super) enum Request {
    #[default]
    Idle,
    Pending,
    Failed(Failure, Instant),
}

#[derive(Clone, Copy)]
pub(super) enum Failure {
    Throttled,
    NoAnswer,
}

impl Progress {
    pub(super) fn granted_at(&self) -> Option<Instant> {
        self.last.and_then(|(granted, at)| granted.then_some(at))
    }

    /// Whether to ask now, so that the decision is no older than `age`.
    pub(super) fn is_due(&self, age: Duration, now: Instant) -> bool {
        let may_ask = match self.request {
            Request::Idle => true,
            Request::Pending => false,
            Request::Failed(_, at) => now >= at + RETRY_DELAY,
        };
        may_ask && self.within(age, now).is_none()
    }

    /// The last decision, if it is young enough for a request that came at `arrival`.
    pub(super) fn within(&self, lifetime: Duration, arrival: Instant) -> Option<bool> {
        let (granted, at) = self.last?;
        let lifetime = match granted {
            true => lifetime,
            false => lifetime.min(DENIAL_LIFETIME),
        };
        (arrival.saturating_duration_since(at) < lifetime).then_some(granted)
    }
}
