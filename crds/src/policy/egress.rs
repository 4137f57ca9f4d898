//! Where a policy lets functions connect.

use std::net::IpAddr;

use corelane_model::{EgressPolicy, Opening};
use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Invalid,
    fields::{Address, Count, Label, List, rules},
    invalid::ensure,
};

const ONE_DESTINATION: &str = "set exactly one of address and service";

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a mapping")]
pub(super) struct Egress {
    /// Private addresses and Services that functions may reach.
    #[serde(skip_serializing_if = "List::is_empty")]
    allow: List<Destination, 1024>,
    /// Public ranges to treat as private, beside the cluster's own, which are closed already.
    #[serde(skip_serializing_if = "List::is_empty")]
    private: List<Address, 256>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a mapping with address or service")]
#[schemars(extend("x-kubernetes-validations" = rules(&[
    ("has(self.address) != has(self.service)", ONE_DESTINATION),
])))]
struct Destination {
    /// An IP address, or a range such as 10.1.0.0/16.
    address: Option<Address>,
    /// A Service: its cluster IPs or, if it is headless, its endpoints.
    service: Option<ServiceRef>,
    /// Opens it only to the functions of these namespaces. Left out, it is open to all.
    namespaces: Option<List<Label, 32>>,
    /// Opens only these TCP and UDP ports. Left out, all are open.
    ports: Option<List<Count<1, 65535>, 32>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a mapping with namespace and name")]
struct ServiceRef {
    /// The Service's namespace.
    namespace: Label,
    /// The Service's name.
    name: Label,
}

impl Egress {
    pub(super) fn is_empty(&self) -> bool {
        self.allow.is_empty() && self.private.is_empty()
    }

    pub(super) fn check(&self) -> Result<(), Invalid> {
        self.allow.iter().enumerate().try_for_each(|(i, to)| {
            let one = to.address.is_some() != to.service.is_some();
            ensure(one, format!("spec.egress.allow[{i}]"), ONE_DESTINATION)
        })
    }

    pub(super) fn services(&self) -> impl Iterator<Item = String> {
        self.allow.iter().filter_map(Destination::service)
    }

    pub(super) fn resolve(&self, addresses: impl Fn(&str) -> Vec<IpAddr>) -> EgressPolicy {
        let open = |to: &Destination| {
            let hosts = to.service().into_iter().flat_map(|it| addresses(&it));
            let ranges = to.address.map(|it| it.0).into_iter();
            let port = |port: &Count<1, 65535>| u16::try_from(port.0).ok();
            Opening {
                ranges: ranges.chain(hosts.map(IpNet::from)).collect(),
                namespaces: to.namespaces.as_ref().map(List::strings),
                ports: (to.ports.as_ref()).map(|all| all.iter().filter_map(port).collect()),
            }
        };
        let openings = self.allow.iter().map(open);
        EgressPolicy {
            allow: openings.filter(|it| !it.ranges.is_empty()).collect(),
            private: self.private.iter().map(|it| it.0).collect(),
            ..EgressPolicy::default()
        }
    }
}

impl Destination {
    fn service(&self) -> Option<String> {
        let service = self.service.as_ref()?;
        Some(format!("{}/{}", service.namespace, service.name))
    }
}
