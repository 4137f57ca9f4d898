//! What the operator reads from the API server, and writes to it.

mod addresses;
mod agent_tokens;
mod client;
mod lease;
mod members;
pub(crate) mod revisions;
pub(crate) mod scrape_token;
mod slim_pod;
pub(crate) mod sources;
pub(crate) mod status;
pub(crate) mod token_requests;
mod watches;

pub(crate) use self::{
    agent_tokens::AgentTokens,
    client::{Cluster, ClusterArgs, apply, tolerate},
    lease::Lease,
    watches::watch,
};
