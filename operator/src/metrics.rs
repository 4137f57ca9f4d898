//! What this replica says at `/metrics`. Anybody may ask, so it names nothing.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::SystemTime,
};

use corelane_telemetry::{Total, render};
use parking_lot::Mutex;

use crate::index::Census;

static STANDING: Mutex<Standing> = Mutex::new(Standing {
    is_leading: false,
    census: None,
    authority_expires: None,
});
static ERRORS: [AtomicU64; Action::NAMES.len()] = [const { AtomicU64::new(0) }; _];

#[derive(Clone, Copy)]
struct Standing {
    is_leading: bool,
    census: Option<Census>,
    authority_expires: Option<SystemTime>,
}

/// What the operator asks of the API server. It tries each again when it fails.
#[derive(Clone, Copy)]
pub(crate) enum Action {
    Watch,
    Lease,
    Status,
    Other,
}

impl Action {
    const NAMES: [&str; 4] = ["watch", "lease", "status", "other"];

    pub(crate) fn failed(self) {
        ERRORS[self as usize].fetch_add(1, Relaxed);
    }
}

pub(crate) fn note_leading(is_leading: bool) {
    let mut standing = STANDING.lock();
    (standing.is_leading, standing.census) = (is_leading, None);
}

pub(crate) fn note_census(census: Census) {
    let mut standing = STANDING.lock();
    standing.census = standing.is_leading.then_some(census);
}

pub(crate) fn note_authority(expires: Option<SystemTime>) {
    STANDING.lock().authority_expires = expires;
}

pub(crate) fn page() -> String {
    let standing = *STANDING.lock();
    render(move |page| {
        let leads = f64::from(standing.is_leading);
        page.single("operator_leader", "1 if this replica leads.", leads)?;
        let errors = Action::NAMES.into_iter().zip(&ERRORS);
        page.family(
            "operator_errors",
            "Requests to the API server that failed.",
            errors.map(|(name, count)| ([("action", name)], Total(count.load(Relaxed) as f64))),
        )?;
        page.expiries(standing.authority_expires.map(|it| ("authority", it)))?;
        let Some(census) = standing.census else {
            return Ok(());
        };
        let functions = [
            ("true", census.ready),
            ("false", census.unready),
            ("unknown", census.unjudged),
        ];
        page.family(
            "operator_functions",
            "Functions, by their Ready condition.",
            functions.map(|(ready, count)| ([("ready", ready)], count as f64)),
        )?;
        let agents = census.agents as f64;
        page.single("operator_agents", "Agents that are connected.", agents)
    })
}
