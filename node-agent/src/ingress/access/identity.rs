//! Names a caller, for the log.

use corelane_auth::Credential;
use http::request::Parts;

use super::{Access, Mode, credential};
use crate::{common::error::CallError, ingress::client::Client};

impl Access {
    /// It checks the credential, and no right.
    pub(crate) async fn identify(
        &self,
        head: &Parts,
        client: &Client,
    ) -> Result<String, CallError> {
        self.check(head, client, None).await?;
        Ok(match &self.0.mode {
            Mode::Loopback if client.channel.is_roots().await => "root".to_owned(),
            Mode::Loopback => "a local user".to_owned(),
            Mode::SharedToken => match credential(head, client)?.0 {
                Credential::Gateway(name) => format!("the gateway {name}"),
                _ => "the holder of the token".to_owned(),
            },
            Mode::Kubernetes(decisions) => decisions.describe(credential(head, client)?.0).await?,
        })
    }
}
