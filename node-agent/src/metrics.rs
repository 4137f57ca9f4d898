//! The node's Prometheus metrics. Each subject has a file here, and registers itself below.

mod demand;

use prometheus_client::{encoding::text::encode, registry::Registry};

use crate::Node;

pub(crate) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) struct Metrics(Registry);

impl Metrics {
    pub(crate) fn new(node: &Node) -> Self {
        let mut registry = Registry::with_prefix("corelane");
        registry.register_collector(Box::new(demand::Gauges(node.clone())));
        Self(registry)
    }

    pub(crate) fn page(&self) -> String {
        let mut page = String::new();
        encode(&mut page, &self.0).expect("a String takes any text");
        page
    }
}
