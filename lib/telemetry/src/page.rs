//! Prometheus's text format. Every name gets the prefix `corelane_`.

use std::{fmt, time::SystemTime};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text::encode},
    metrics::MetricType,
    registry::Registry,
};

use crate::Histogram;

/// Gives the page that `write` fills.
pub fn render(write: impl Fn(&mut Page) -> fmt::Result + Send + Sync + 'static) -> String {
    let mut registry = Registry::with_prefix("corelane");
    registry.register_collector(Box::new(Writer(write)));
    let mut text = String::new();
    encode(&mut text, &registry).expect("a String takes any text");
    text
}

pub struct Page<'a>(DescriptorEncoder<'a>);

impl Page<'_> {
    /// A metric with no labels.
    pub fn single(&mut self, name: &str, help: &str, value: impl Value) -> fmt::Result {
        self.family(name, help, [([], value)])
    }

    /// One series for each set of labels.
    pub fn family<'l, const N: usize, V: Value>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = ([(&'l str, &'l str); N], V)>,
    ) -> fmt::Result {
        let mut metric = self.0.encode_descriptor(name, help, None, V::TYPE)?;
        for (labels, value) in series {
            value.encode(metric.encode_family(&labels)?)?;
        }
        Ok(())
    }

    /// `certificates` says what each is for.
    pub fn expiries(
        &mut self,
        certificates: impl IntoIterator<Item = (&'static str, SystemTime)>,
    ) -> fmt::Result {
        let series = certificates.into_iter().map(|(name, expires)| {
            let since_epoch = expires.duration_since(SystemTime::UNIX_EPOCH);
            let seconds = since_epoch.unwrap_or_default().as_secs_f64();
            ([("certificate", name)], seconds)
        });
        self.family(
            "certificate_expiry_timestamp_seconds",
            "When a certificate expires, in Unix time.",
            series,
        )
    }
}

/// What a series holds. A plain number is a gauge.
pub trait Value {
    const TYPE: MetricType;

    fn encode(self, encoder: MetricEncoder) -> fmt::Result;
}

/// A counter's value. Its name gets the suffix `_total`.
pub struct Total(pub f64);

impl Value for Total {
    const TYPE: MetricType = MetricType::Counter;

    fn encode(self, mut encoder: MetricEncoder) -> fmt::Result {
        encoder.encode_counter::<NoLabelSet, _, f64>(&self.0, None)
    }
}

impl Value for f64 {
    const TYPE: MetricType = MetricType::Gauge;

    fn encode(self, mut encoder: MetricEncoder) -> fmt::Result {
        encoder.encode_gauge(&self)
    }
}

impl Value for &Histogram {
    const TYPE: MetricType = MetricType::Histogram;

    fn encode(self, mut encoder: MetricEncoder) -> fmt::Result {
        let buckets = self.buckets();
        let count = buckets.iter().map(|(_, count)| count).sum();
        encoder.encode_histogram::<NoLabelSet>(self.sum(), count, &buckets, None)
    }
}

struct Writer<F>(F);

impl<F: Fn(&mut Page) -> fmt::Result + Send + Sync + 'static> Collector for Writer<F> {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let mut page = Page(encoder);
        let build = [([("version", env!("CARGO_PKG_VERSION"))], 1.0)];
        page.family(
            "build_info",
            "Always 1, with the release as a label.",
            build,
        )?;
        self.0(&mut page)
    }
}

impl<F> fmt::Debug for Writer<F> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Writer").finish_non_exhaustive()
    }
}
