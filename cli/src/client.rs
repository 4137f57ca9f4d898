//! Reaching a node.

use std::time::Duration;

use anyhow::{Context, anyhow};
use tonic::transport::{Channel, Endpoint};

pub(crate) const DEFAULT_ADDR: &str = "127.0.0.1:7070";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct Target {
    /// The node or Service, as HOST:PORT
    #[arg(long, env = "CORELANE_ADDR", default_value = DEFAULT_ADDR, value_parser = host_and_port)]
    pub(crate) addr: String,
}

impl Target {
    pub(crate) async fn channel(&self) -> anyhow::Result<Channel> {
        let endpoint = Endpoint::from_shared(format!("http://{}", self.addr))?;
        let connected = endpoint.connect_timeout(CONNECT_TIMEOUT).connect().await;
        connected
            .map_err(|error| anyhow!("{}", anyhow!(error).root_cause()))
            .with_context(|| {
                format!(
                    "cannot reach a node at {} (start one with `corelane serve`, or set --addr)",
                    self.addr
                )
            })
    }
}

fn host_and_port(text: &str) -> Result<String, &'static str> {
    let bare = text.strip_prefix("http://").unwrap_or(text);
    match bare.trim_end_matches('/').parse::<http::uri::Authority>() {
        Ok(authority) if authority.port().is_some() => Ok(authority.to_string()),
        _ => Err("write it as HOST:PORT"),
    }
}
