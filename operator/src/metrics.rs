//! What this replica says at `/metrics`. Anybody may ask, so it names nothing.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::SystemTime,
};

use corelane_telemetry::{Total, render};
use parking_lot::Mutex;

use crate::index::Counts;

static GAUGES: Mutex<Gauges> = Mutex::new(Gauges {
    is_leading: false,
    counts: None,
    authority_expires: None,
});
static ERRORS: [AtomicU64; Action::NAMES.len()] = [const { AtomicU64::new(0) }; _];

#[derive(Clone, Copy)]
struct Gauges {
    is_leading: bool,
    counts: Option<Counts>,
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
    let mut gauges = GAUGES.lock();
    (gauges.is_leading, gauges.counts) = (is_leading, None);
}

pub(crate) fn note_counts(counts: Counts) {
    let mut gauges = GAUGES.lock();
    gauges.counts = gauges.is_leading.then_some(counts);
}

pub(crate) fn note_authority(expires: Option<SystemTime>) {
    GAUGES.lock().authority_expires = expires;
}

pub(crate) fn page() -> String {
    let gauges = *GAUGES.lock();
    render(move |page| {
        let leads = f64::from(gauges.is_leading);
        page.single("operator_leader", "1 if this replica leads.", leads)?;
        let errors = Action::NAMES.into_iter().zip(&ERRORS);
        page.family(
            "operator_errors",
            "Requests to the API server that failed.",
            errors.map(|(name, count)| ([("action", name)], Total(count.load(Relaxed) as f64))),
        )?;
        page.expiries(gauges.authority_expires.map(|it| ("authority", it)))?;
        let Some(counts) = gauges.counts else {
            return Ok(());
        };
        let functions = [
            ("true", counts.ready),
            ("false", counts.unready),
            ("unknown", counts.unknown),
        ];
        page.family(
            "operator_functions",
            "Functions, by their Ready condition.",
            functions.map(|(ready, count)| ([("ready", ready)], count as f64)),
        )?;
        let agents = counts.agents as f64;
        page.single("operator_agents", "Agents that are connected.", agents)
    })
}
