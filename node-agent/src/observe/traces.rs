//! Sends spans over OTLP, if the standard `OTEL_` variables name a collector.
//!
//! Calls only put spans in a bounded queue, which drops them when it is full. A thread sends them.

mod context;
mod exporter;
mod span;

use std::{env, sync::OnceLock};

use anyhow::{Context, ensure};
use opentelemetry::{KeyValue, trace::TracerProvider};
use opentelemetry_sdk::{
    Resource,
    resource::{EnvResourceDetector, TelemetryResourceDetector},
    trace::{SdkTracer, SdkTracerProvider},
};

use self::exporter::Exporter;
pub(crate) use self::{context::xray_header, span::CallSpan};

/// Unset while traces are off.
static TRACER: OnceLock<SdkTracer> = OnceLock::new();

pub(crate) struct Traces(SdkTracerProvider);

impl Traces {
    pub(crate) fn start(node_name: &str) -> anyhow::Result<Option<Self>> {
        let says = |name, word| variable(name).is_some_and(|it| it.eq_ignore_ascii_case(word));
        let is_off = says("OTEL_SDK_DISABLED", "true") || says("OTEL_TRACES_EXPORTER", "none");
        let Some(endpoint) = setting("ENDPOINT").filter(|_| !is_off) else {
            return Ok(None);
        };
        ensure!(
            setting("PROTOCOL").is_none_or(|it| it.eq_ignore_ascii_case("grpc")),
            "traces go only over gRPC: set OTEL_EXPORTER_OTLP_PROTOCOL to grpc, \
             and name the collector's port for it, which is usually 4317"
        );
        let exporter = Exporter::new(&endpoint).context("cannot send traces")?;
        let provider = SdkTracerProvider::builder()
            .with_resource(resource(node_name))
            .with_batch_exporter(exporter)
            .build();
        let _ = TRACER.set(provider.tracer("corelane"));
        Ok(Some(Self(provider)))
    }

    /// Gives the last spans five seconds to leave.
    pub(crate) async fn flush(self) {
        let _ = tokio::task::spawn_blocking(move || self.0.shutdown()).await;
    }
}

/// Later attributes win.
fn resource(node_name: &str) -> Resource {
    let service = variable("OTEL_SERVICE_NAME");
    Resource::builder_empty()
        .with_service_name("corelane")
        .with_attributes([
            KeyValue::new("service.version", env!("CARGO_PKG_VERSION")),
            KeyValue::new("host.name", node_name.to_owned()),
        ])
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_detector(Box::new(EnvResourceDetector::new()))
        .with_attributes(service.map(|name| KeyValue::new("service.name", name)))
        .build()
}

/// One of the exporter's, for traces or else for every signal.
fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
