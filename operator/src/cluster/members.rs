//! Reads from Nodes and EndpointSlices which agents can take calls.

use std::net::SocketAddr;

use k8s_openapi::api::{
    core::v1::Node,
    discovery::v1::{Endpoint, EndpointSlice},
};

use crate::index::{Key, NodeInfo};

/// What cluster-autoscaler and Karpenter, before and since its v1, put on a node that will go.
const DISRUPTION_TAINTS: [&str; 3] = [
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disruption",
    "karpenter.sh/disrupted",
];
const PORT_NAME: &str = "calls";

pub(super) fn node_info(node: Node) -> NodeInfo {
    let spec = node.spec.unwrap_or_default();
    let mut taints = spec.taints.iter().flatten();
    NodeInfo {
        labels: node.metadata.labels.unwrap_or_default(),
        is_leaving: spec.unschedulable == Some(true)
            || taints.any(|taint| DISRUPTION_TAINTS.contains(&taint.key.as_str())),
    }
}

pub(super) fn ready_agents(slice: EndpointSlice) -> Option<Vec<(Key, SocketAddr)>> {
    let mut ports = slice.ports.iter().flatten();
    let port = ports.find(|port| port.name.as_deref() == Some(PORT_NAME))?;
    let port = port.port?.try_into().ok()?;
    let agent = |endpoint: &Endpoint| {
        let ready = endpoint.conditions.as_ref().and_then(|it| it.ready);
        let address = SocketAddr::new(endpoint.addresses.first()?.parse().ok()?, port);
        let node = endpoint.node_name.as_deref()?.into();
        (ready != Some(false)).then_some((node, address))
    };
    Some(slice.endpoints.iter().filter_map(agent).collect())
}
