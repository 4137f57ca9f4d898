//! The queue, the cores and the pool, which are also the scaling signal.

use std::fmt;

use corelane_telemetry::{Page, Total};

use crate::observe::demand::Demand;

pub(super) fn write(page: &mut Page, demand: &Demand) -> fmt::Result {
    let gauges = [
        (
            "queued_work_core_seconds",
            "Core time that waiting and paused calls are expected to need.",
            demand.queued_work.as_secs_f64(),
        ),
        (
            "unmet_memory_bytes",
            "Memory that the pool lacks for sandboxes that waiting calls could use now.",
            demand.unmet_memory as f64,
        ),
        (
            "waiting_calls",
            "Calls that have yet to start.",
            demand.waiting_calls as f64,
        ),
        (
            "running_calls",
            "Calls that have started and not ended, paused or not.",
            (demand.tally.began - demand.tally.ended) as f64,
        ),
        (
            "busy_cores",
            "Cores that calls use.",
            demand.busy_cores as f64,
        ),
        ("cores", "Cores that run functions.", demand.cores as f64),
        (
            "memory_pool_bytes",
            "Memory that sandboxes may have in all.",
            demand.memory_pool as f64,
        ),
        (
            "memory_pool_used_bytes",
            "The sum of the memory limits of the sandboxes.",
            demand.used_memory as f64,
        ),
    ];
    for (name, help, value) in gauges {
        page.single(name, help, value)?;
    }
    let states = [
        ("starting", demand.sandboxes.starting),
        ("idle", demand.sandboxes.idle),
        ("running", demand.sandboxes.running),
        ("paused", demand.sandboxes.paused),
    ];
    page.family(
        "sandboxes",
        "Sandboxes, by what they are doing.",
        states.map(|(state, count)| ([("state", state)], count as f64)),
    )?;
    let starts = [
        ("ready", demand.tally.starts),
        ("failed", demand.tally.failed_starts),
    ];
    page.family(
        "sandbox_starts",
        "Starts of sandboxes. A failed pull counts as a failed start.",
        starts.map(|(outcome, count)| ([("outcome", outcome)], Total(count as f64))),
    )
}
