//! How long a revision's calls wait for its sandboxes, and how long their callers stay.

use crate::Nanos;

/// How much a revision's calls have waited for its sandboxes since it last got one more.
#[derive(Debug, Default)]
pub(crate) struct SandboxWait {
    total: Nanos,
    ongoing: Option<Ongoing>,
}

#[derive(Debug)]
struct Ongoing {
    since: Nanos,
    calls: u64,
}

/// Most callers tell no deadline, but those of one revision tend to have the same. This is how long
/// the last to leave had waited, unless one has since stayed for longer.
#[derive(Debug, Default)]
pub(crate) struct CallerTimeout(Option<Nanos>);

impl SandboxWait {
    pub(crate) fn total(&self) -> Nanos {
        self.total
    }

    /// So many calls are left to wait, unless some are counted already.
    pub(crate) fn begin(&mut self, now: Nanos, calls: u64) {
        self.ongoing.get_or_insert(Ongoing { since: now, calls });
    }

    pub(crate) fn end(&mut self, now: Nanos) {
        if let Some(Ongoing { since, calls }) = self.ongoing.take() {
            self.total = (self.total).saturating_add((now - since).saturating_mul(calls));
        }
    }
}

impl CallerTimeout {
    pub(crate) fn note_departure(&mut self, waited: Nanos) {
        self.0 = Some(waited);
    }

    pub(crate) fn note_answer(&mut self, waited: Nanos) {
        self.0 = self.guess(waited);
    }

    /// The timeout of a caller that has `waited`, unless it has outstayed the guess.
    pub(crate) fn guess(&self, waited: Nanos) -> Option<Nanos> {
        self.0.filter(|&it| waited <= with_margin(it))
    }
}

/// Like calls, and like callers, differ a little.
pub(crate) fn with_margin(time: Nanos) -> Nanos {
    time.saturating_add(time / 4)
}
