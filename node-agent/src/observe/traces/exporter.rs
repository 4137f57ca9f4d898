//! The connection to the collector.

use std::{
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use corelane_auth::{files, tls};
use opentelemetry_otlp::WithTonicConfig;
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    trace::{SpanData, SpanExporter},
};
use rustls::RootCertStore;
use tonic::transport::{ClientTlsConfig, Identity};

use super::setting;

/// OTLP's, with a line in the log when it begins to fail and when it works again.
#[derive(Debug)]
pub(super) struct Exporter {
    otlp: opentelemetry_otlp::SpanExporter,
    is_failing: AtomicBool,
}

impl Exporter {
    pub(super) fn new(endpoint: &str) -> anyhow::Result<Self> {
        let mut builder = opentelemetry_otlp::SpanExporter::builder().with_tonic();
        if !endpoint.starts_with("http://") {
            builder = builder.with_tls_config(tls_config()?);
        }
        Ok(Self {
            otlp: builder.build()?,
            is_failing: AtomicBool::new(false),
        })
    }
}

/// The library reads none of these variables itself.
fn tls_config() -> anyhow::Result<ClientTlsConfig> {
    tls::install_provider();
    let mut authorities = RootCertStore::empty();
    authorities.add_parsable_certificates(match setting("CERTIFICATE") {
        Some(path) => files::load(Path::new(&path), files::certificates)?,
        None => tls::system_authorities(),
    });
    let config = ClientTlsConfig::new().trust_anchors(authorities.roots);
    let Some((chain, key)) = setting("CLIENT_CERTIFICATE").zip(setting("CLIENT_KEY")) else {
        return Ok(config);
    };
    let read = |path: String| files::load(Path::new(&path), |pem| Ok(pem.to_owned()));
    Ok(config.identity(Identity::from_pem(read(chain)?, read(key)?)))
}

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let outcome = self.otlp.export(batch).await;
        match (&outcome, self.is_failing.swap(outcome.is_err(), Relaxed)) {
            (Err(error), false) => tracing::warn!("dropping spans for now: {error}"),
            (Ok(()), true) => tracing::info!("the collector takes spans again"),
            _ => {}
        }
        outcome
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.otlp.set_resource(resource);
    }
}
