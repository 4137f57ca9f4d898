//! What the node adds to the answer to every call.

use anyhow::Context;
use http::{HeaderMap, HeaderValue};

use crate::{
    common::{call::CallId, headers::names},
    observe::LoadReports,
};

pub(super) struct Signature {
    node_name: HeaderValue,
    reports: LoadReports,
}

impl Signature {
    pub(super) fn new(node_name: &str, reports: LoadReports) -> anyhow::Result<Self> {
        let node_name = (node_name.parse().ok())
            .with_context(|| format!("the node name {node_name:?} is not plain text"))?;
        Ok(Self { node_name, reports })
    }

    /// Says which call this was, where it ran unless a peer has said, and how busy we are.
    pub(super) fn sign(&self, headers: &mut HeaderMap, call: CallId) {
        headers.insert(names::CALL_ID, call.into());
        (headers.entry(names::NODE)).or_insert_with(|| self.node_name.clone());
        self.reports.attach(headers);
    }

    pub(super) fn node_name(&self) -> &HeaderValue {
        &self.node_name
    }

    pub(super) fn reports(&self) -> &LoadReports {
        &self.reports
    }
}
