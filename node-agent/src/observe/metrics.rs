//! The node's Prometheus metrics. A call adds to a few atomic numbers; the rest is read when scraped.

mod calls;
mod demand;

use std::{
    fmt,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use corelane_telemetry::{Page, Total};

use self::calls::Calls;
use super::{
    demand::{MoveCounts, Readings},
    series::Series,
    timeline::Timeline,
};

#[derive(Default)]
pub(super) struct Metrics {
    calls: Calls,
    /// A standalone node has none.
    link: OnceLock<AtomicBool>,
}

impl Metrics {
    pub(super) fn observe(&self, timeline: &Timeline) {
        self.calls.observe(timeline);
    }

    pub(super) fn write(
        &self,
        page: &mut Page,
        readings: &Readings,
        series: Vec<Arc<Series>>,
        is_named: bool,
    ) -> fmt::Result {
        demand::write(page, &readings.demand)?;
        self.calls.write(page, series, is_named)?;
        write_moves(page, &readings.moves)?;
        page.expiries(readings.expiries.clone())?;
        self.link.get().map_or(Ok(()), |link| {
            let help = "1 while the agent has a stream from the operator.";
            page.single("operator_connected", help, f64::from(link.load(Relaxed)))
        })
    }

    pub(super) fn note_link(&self, is_up: bool) {
        (self.link.get_or_init(AtomicBool::default)).store(is_up, Relaxed);
    }
}

fn write_moves(page: &mut Page, counts: &MoveCounts) -> fmt::Result {
    let events = [
        ("handed", counts.sent),
        ("taken", counts.taken),
        ("returned", counts.returned),
        ("lost", counts.lost),
    ];
    page.family(
        "moved_calls",
        "Calls handed to peers or taken from them, and handed ones that came back or were lost.",
        events.map(|(event, count)| ([("event", event)], Total(count as f64))),
    )
}
