//! Names a caller, for the log.

use anyhow::Result;
use corelane_auth::Credential;
use http::request::Parts;

use super::{Access, Gate, credential};
use crate::{common::error::CallError, ingress::client::Peer};

impl Access {
    /// It checks the credential, and no right.
    pub(crate) async fn identify(&self, head: &Parts, peer: &Peer) -> Result<String, CallError> {
        self.check(head, peer, None).await?;
        Ok(match &self.0.gate {
            Gate::Loopback if peer.channel.is_roots().await => "root".to_owned(),
            Gate::Loopback => "a local user".to_owned(),
            Gate::SharedToken => match credential(head, peer)?.0 {
                Credential::Gateway(name) => format!("the gateway {name}"),
                _ => "the holder of the token".to_owned(),
            },
            Gate::Kubernetes(decisions) => decisions.describe(credential(head, peer)?.0).await?,
        })
    }
}
