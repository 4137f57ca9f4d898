//! The scaling signal. It is read when scraped, so it costs calls nothing.

use std::fmt;

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{MetricType, gauge::ConstGauge},
};

use crate::Node;

pub(super) struct Gauges(pub(super) Node);

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let demand = self.0.demand();
        let mut gauge = |name: &str, help: &str, value: f64| {
            let metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            ConstGauge::new(value).encode(metric)
        };
        gauge(
            "queued_work_core_seconds",
            "Core time that waiting and paused calls are expected to need.",
            demand.queued_work.as_secs_f64(),
        )?;
        gauge(
            "unmet_memory_bytes",
            "Memory that the pool lacks for sandboxes that waiting calls could use now.",
            demand.unmet_memory as f64,
        )?;
        gauge(
            "waiting_calls",
            "Calls that have yet to start.",
            demand.waiting_calls as f64,
        )?;
        gauge(
            "busy_cores",
            "Cores that calls use.",
            demand.busy_cores as f64,
        )?;
        gauge("cores", "Cores that run functions.", demand.cores as f64)?;
        gauge(
            "memory_pool_bytes",
            "Memory that sandboxes may have in all.",
            demand.memory_pool as f64,
        )
    }
}

impl fmt::Debug for Gauges {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Gauges").finish_non_exhaustive()
    }
}
