//! What goes into the index, and what comes out.

use std::{
    collections::BTreeSet,
    fmt,
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use corelane_crds::{FunctionPolicyStatus, FunctionStatus, Source, SourceRef};
use corelane_model::{FunctionReport, NodePolicy, NodeReport, Revision, Token, TokenRequest};
use corelane_proto::control::{Digest, Membership};
use ipnet::IpNet;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::DynamicObject;
use serde::Serialize;

use super::{Holder, IssuedToken, Key, Labels, Pinned, ranges::Public};

/// In the events of watches, `None` is a deleted object.
pub(crate) enum Event {
    Function(Key, Option<DynamicObject>),
    Policy(Key, Option<DynamicObject>),
    SourceChanged(SourceRef),
    Node(Key, Option<NodeInfo>),
    /// One EndpointSlice of the agents' Service: those that are ready, with their nodes.
    Agents(Key, Option<Vec<(Key, SocketAddr)>>),
    /// With its cluster IPs.
    Service(Key, Option<Vec<IpAddr>>),
    Endpoints(Key, Option<Endpoints>),
    /// All that one object has. A deleted one has none.
    Addresses(Holder, Key, Vec<IpNet>),
    /// Those of the agents' Service.
    NodePorts(BTreeSet<u16>),
    /// All that existed at the start has been given.
    Listed,

    /// The report is complete.
    AgentConnected(Key, Report),
    AgentReported(Key, Report),
    /// It can take one [`Task::Send`].
    AgentHasRoom(Key),
    AgentGone(Key),

    Fetched(SourceRef, Option<Source>),
    /// For the revision with this id: its digest, if it needs one.
    Pinned(Key, String, Result<Option<String>, String>),
    TokenIssued(Key, TokenRequest, Result<IssuedToken, String>),
    /// With whether it succeeded.
    Written(Box<Write>, bool),
    Timeout,
}

pub(crate) enum Task {
    Send(Key, Box<Config>),
    HangUp(Key),
    /// Answered by [`Event::Fetched`].
    Fetch(SourceRef),
    /// With the policies that admit it. It replaces the function's last one, and is answered by
    /// [`Event::Pinned`].
    Pin(Key, Arc<Revision>, Vec<Arc<NodePolicy>>),
    /// Ends the function's [`Task::Pin`], which would keep others waiting.
    StopPinning(Key),
    /// For this function. Answered by [`Event::TokenIssued`].
    IssueToken(Key, TokenRequest),
    /// Answered by [`Event::Written`].
    Write(Box<Write>),
    /// Deletes the saved revision of the Function with this UID.
    Forget(String),
}

pub(crate) struct NodeInfo {
    pub(crate) labels: Labels,
    /// It is cordoned, or an autoscaler is about to remove it.
    pub(crate) is_leaving: bool,
}

/// One EndpointSlice of a headless Service.
pub(crate) struct Endpoints {
    pub(crate) service: String,
    pub(crate) addresses: Vec<IpAddr>,
}

#[derive(Default)]
pub(crate) struct Report {
    pub(crate) node: NodeReport,
    pub(crate) policy: Option<NodePolicy>,
    pub(crate) functions: Vec<(String, FunctionReport)>,
    pub(crate) digests: Vec<Digest>,
}

/// What has changed for one agent.
#[derive(Debug, Default)]
pub(crate) struct Config {
    pub(crate) policy: Option<NodePolicy>,
    /// Where the cluster has public addresses.
    pub(crate) ranges: Option<Public>,
    /// `None` removes the function.
    pub(crate) functions: Vec<(Key, Option<Deployment>)>,
    /// With this one, the agent has heard of every function.
    pub(crate) complete: bool,
    pub(crate) membership: Option<Membership>,
    /// Revisions whose tags it is to look up.
    pub(crate) lookups: Vec<Revision>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Deployment {
    pub(crate) uid: String,
    pub(crate) public: bool,
    pub(crate) stable: Option<Arc<Revision>>,
    pub(crate) candidate: Option<Arc<Revision>>,
    pub(crate) tokens: Vec<Token>,
    pub(crate) tokens_coming: bool,
    /// Those that serve it, if this node does not.
    pub(crate) pools: Vec<Key>,
}

pub(crate) struct Write {
    pub(crate) target: Target,
    pub(crate) uid: String,
    /// To be saved before the status is written.
    pub(crate) save: Option<Pinned>,
    pub(crate) status: Status,
    /// Conditions that deserve an Event.
    pub(crate) events: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Target {
    Function(Key),
    Policy(Key),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub(crate) enum Status {
    Function(FunctionStatus),
    Policy(FunctionPolicyStatus),
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Function(key) => write!(f, "Function {key}"),
            Self::Policy(name) => write!(f, "FunctionPolicy {name}"),
        }
    }
}
