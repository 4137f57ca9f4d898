//! The addresses of Services, which a policy may open by name.

use std::{collections::HashMap, net::IpAddr};

use crate::index::{key::Key, messages::Endpoints};

#[derive(Default)]
pub(super) struct Services {
    /// A headless Service has none.
    cluster_ips: HashMap<Key, Vec<IpAddr>>,
    /// By EndpointSlice.
    endpoints: HashMap<Key, Endpoints>,
}

impl Services {
    pub(super) fn addresses(&self, service: &str) -> Vec<IpAddr> {
        match self.cluster_ips.get(service) {
            Some(ips) if ips.is_empty() => {
                let slices = self.endpoints.values().filter(|it| it.service == service);
                slices.flat_map(|it| it.addresses.clone()).collect()
            }
            ips => ips.cloned().unwrap_or_default(),
        }
    }

    pub(super) fn set_cluster_ips(&mut self, service: Key, ips: Option<Vec<IpAddr>>) {
        match ips {
            Some(ips) => self.cluster_ips.insert(service, ips),
            None => self.cluster_ips.remove(&service),
        };
    }

    /// Gives the Services to which the slice belongs, and belonged.
    pub(super) fn set_endpoints(
        &mut self,
        slice: Key,
        endpoints: Option<Endpoints>,
    ) -> Vec<String> {
        let service = endpoints.as_ref().map(|it| it.service.clone());
        let former = match endpoints {
            Some(endpoints) => self.endpoints.insert(slice, endpoints),
            None => self.endpoints.remove(&slice),
        };
        let former = former.map(|it| it.service);
        service.into_iter().chain(former).collect()
    }
}
