//! What goes into the index, and what comes out.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use corelane_crds::{FunctionPolicyStatus, FunctionStatus, Source, SourceRef};
use corelane_model::{FunctionReport, NodePolicy, NodeReport, Revision, Token, TokenRequest};
use corelane_proto::control::{Digest, Membership};
use ipnet::IpNet;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::DynamicObject;
use serde::{Deserialize, Serialize};

use super::key::{Key, Target};

pub(crate) type Labels = BTreeMap<String, String>;
/// Where the cluster has public addresses. Shared, since every agent is told the same.
pub(crate) type PublicRanges = Arc<[IpNet]>;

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

/// The kind of object that has some addresses.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Holder {
    ServiceCidr,
    Service,
    Node,
    Pod,
}

pub(crate) struct IssuedToken {
    pub(crate) token: Token,
    pub(crate) renew_in: Duration,
}

/// A revision that is the same code on every node. It is stored, so it may only gain defaults.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Pinned {
    /// Its id before it had a digest. While that stays, the tag is not looked up again.
    pub(super) unpinned_id: String,
    pub(super) revision: Arc<Revision>,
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
    pub(crate) ranges: Option<PublicRanges>,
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

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub(crate) enum Status {
    Function(FunctionStatus),
    Policy(FunctionPolicyStatus),
}

/// For the metrics.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    pub(crate) ready: usize,
    pub(crate) unready: usize,
    /// Functions that have no status yet.
    pub(crate) unknown: usize,
    pub(crate) agents: usize,
}

impl Config {
    pub(super) fn is_empty(&self) -> bool {
        matches!(
            self,
            Self { policy: None, ranges: None, functions, complete: false, membership: None, lookups }
                if functions.is_empty() && lookups.is_empty()
        )
    }
}

impl Status {
    pub(super) fn of_function(object: &DynamicObject) -> Self {
        Self::Function(Deserialize::deserialize(&object.data["status"]).unwrap_or_default())
    }

    pub(super) fn of_policy(object: &DynamicObject) -> Self {
        Self::Policy(Deserialize::deserialize(&object.data["status"]).unwrap_or_default())
    }
}
