//! The node's Prometheus metrics. A call adds to a few atomic numbers; the rest is read when scraped.

mod calls;
mod demand;
mod functions;
mod outcome;

use std::{
    fmt,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use corelane_telemetry::{Page, Total, render};

use self::calls::Calls;
pub(crate) use self::functions::{Series, SeriesTable};
use crate::{Access, Node};

#[derive(Default)]
pub(crate) struct Metrics {
    pub(crate) calls: Calls,
    /// A standalone node has none.
    link: OnceLock<AtomicBool>,
}

impl Metrics {
    pub(crate) fn note_link(&self, is_up: bool) {
        (self.link.get_or_init(AtomicBool::default)).store(is_up, Relaxed);
    }
}

/// Unless it `is_named`, all functions count as `other`.
pub(crate) fn page(node: Node, access: Access, is_named: bool) -> String {
    render(move |page| {
        let metrics = node.metrics();
        demand::write(page, &node.demand())?;
        metrics.calls.write(page, node.named_series(), is_named)?;
        write_moves(page, &node)?;
        page.expiries(access.expiries())?;
        metrics.link.get().map_or(Ok(()), |link| {
            let help = "1 while the agent has a stream from the operator.";
            page.single("operator_connected", help, f64::from(link.load(Relaxed)))
        })
    })
}

fn write_moves(page: &mut Page, node: &Node) -> fmt::Result {
    let counts = node.mesh().counts();
    let events = [
        ("handed", counts.handed),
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
