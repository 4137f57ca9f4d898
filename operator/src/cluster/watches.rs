//! Turns watches into the index's events.

use std::{
    collections::{BTreeSet, HashSet},
    fmt::Debug,
    net::IpAddr,
    time::Duration,
};

use corelane_crds::{Function, FunctionPolicy, SourceKind, SourceRef};
use futures::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use k8s_openapi::api::{
    core::v1::{ConfigMap, Secret, Service},
    discovery::v1::EndpointSlice,
};
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, PartialObjectMeta},
    runtime::{WatchStreamExt, watcher},
};
use serde::de::DeserializeOwned;

use super::{addresses, client::Cluster, members};
use crate::{
    index::{Endpoints, Event, Holder, Key, split_key},
    metrics::Action,
};

/// How often to ask for a kind that the API server lacks, as it may be upgraded.
const ABSENT_INTERVAL: Duration = Duration::from_mins(1);

/// The pods that have an address of their own.
const OWN_NETWORK: &str = "spec.hostNetwork=false,status.phase!=Succeeded,status.phase!=Failed";
/// A page is read whole before it is decoded, and each Pod may take over a megabyte.
const PODS_PER_PAGE: u32 = 25;

enum Change {
    Of(Box<Event>),
    /// One watch has given all that existed when it began.
    Listed,
}

/// Gives [`Event::Listed`] once, when every kind has been listed.
pub(crate) fn watch(cluster: &Cluster) -> impl Stream<Item = Event> + use<> {
    let client = || cluster.client();
    // Untyped, so that one malformed object cannot fail a whole watch.
    let untyped = |resource| Api::<DynamicObject>::all_with(client(), &resource);
    let all = || watcher::Config::default().page_size(200);
    let headless = all().labels("service.kubernetes.io/headless");
    let pods = all().fields(OWN_NETWORK).page_size(PODS_PER_PAGE);
    let agents = format!(
        "kubernetes.io/service-name={}",
        cluster.own_name("headless")
    );
    let source = |kind, key: Key| {
        let (namespace, name) = split_key(&key);
        Event::SourceChanged(SourceRef::new(kind, namespace, name))
    };
    // Kubernetes has it from 1.33 on.
    let service_cidr = GroupVersionKind::gvk("networking.k8s.io", "v1", "ServiceCIDR");
    let service_cidr = ApiResource::from_gvk(&service_cidr);
    let watches = [
        follow(
            untyped(ApiResource::erase::<Function>(&())),
            all(),
            Event::Function,
        ),
        follow(
            untyped(ApiResource::erase::<FunctionPolicy>(&())),
            all(),
            Event::Policy,
        ),
        follow(
            Api::all(client()),
            all(),
            move |key, _: Option<PartialObjectMeta<Secret>>| source(SourceKind::Secret, key),
        ),
        follow(
            Api::all(client()),
            all(),
            move |key, _: Option<PartialObjectMeta<ConfigMap>>| source(SourceKind::ConfigMap, key),
        ),
        changes(
            "nodes".to_owned(),
            watcher(Api::all(client()), all()).default_backoff(),
            |name, node| {
                let held = node.as_ref().map(addresses::of_node).unwrap_or_default();
                let addresses = Event::Addresses(Holder::Node, name.clone(), held);
                [addresses, Event::Node(name, node.map(members::node_info))]
            },
        ),
        changes(
            service_cidr.plural.clone(),
            if_served(watcher(untyped(service_cidr), all()).default_backoff()),
            |name, object| {
                let held = object.map(addresses::of_service_cidr).unwrap_or_default();
                [Event::Addresses(Holder::ServiceCidr, name, held)]
            },
        ),
        follow(Api::all(client()), pods, |key, pod| {
            let held = pod.map(addresses::of_pod).unwrap_or_default();
            Event::Addresses(Holder::Pod, key, held)
        }),
        follow(
            Api::namespaced(client(), &cluster.args().namespace),
            all().labels(&agents),
            |key, slice| Event::Agents(key, slice.and_then(members::ready_agents)),
        ),
        follow(Api::all(client()), all(), |key, service| {
            Event::Service(key, service.map(cluster_ips))
        }),
        follow(
            Api::namespaced(client(), &cluster.args().namespace),
            all().fields(&format!("metadata.name={}", cluster.args().name)),
            |_, service| Event::NodePorts(service.map(node_ports).unwrap_or_default()),
        ),
        follow(Api::all(client()), headless, |key, slice| {
            Event::Endpoints(key, slice.and_then(endpoints))
        }),
    ];
    let mut unlisted = watches.len();
    stream::select_all(watches).filter_map(move |change| {
        std::future::ready(match change {
            Change::Of(event) => Some(*event),
            Change::Listed => {
                unlisted -= 1;
                (unlisted == 0).then_some(Event::Listed)
            }
        })
    })
}

fn follow<K>(
    api: Api<K>,
    config: watcher::Config,
    event: impl Fn(Key, Option<K>) -> Event + Send + 'static,
) -> BoxStream<'static, Change>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let url = api.resource_url().to_owned();
    let watched = watcher(api, config).default_backoff();
    changes(url, watched, move |key, object| [event(key, object)])
}

/// Takes a kind that the API server lacks as one with no objects.
fn if_served<K: Send + 'static>(
    watched: impl Stream<Item = watcher::Result<watcher::Event<K>>>,
) -> impl Stream<Item = watcher::Result<watcher::Event<K>>> {
    watched.flat_map(|watched| match watched {
        Err(watcher::Error::InitialListFailed(kube::Error::Api(status))) if status.code == 404 => {
            let pause = stream::once(tokio::time::sleep(ABSENT_INTERVAL));
            let pause = pause.filter_map(|()| std::future::ready(None));
            let listed = stream::iter([Ok(watcher::Event::InitDone)]);
            listed.chain(pause).boxed()
        }
        other => stream::iter([other]).boxed(),
    })
}

/// Gives `None` for a deleted object, also for one that went while the watch was broken.
fn changes<K: Resource, const N: usize>(
    what: String,
    watched: impl Stream<Item = watcher::Result<watcher::Event<K>>> + Send + 'static,
    events: impl Fn(Key, Option<K>) -> [Event; N] + Send + 'static,
) -> BoxStream<'static, Change> {
    let (mut present, mut unconfirmed) = (HashSet::<Key>::new(), HashSet::new());
    let mut first_list = Some(Change::Listed);
    let changes = watched.flat_map(move |watched| {
        let change = |key, object| events(key, object).map(|it| Change::Of(Box::new(it)));
        let mut changes = Vec::new();
        match watched {
            Ok(watcher::Event::Init) => unconfirmed = present.clone(),
            Ok(watcher::Event::InitApply(object) | watcher::Event::Apply(object)) => {
                let key = key_of(&object);
                unconfirmed.remove(&key);
                present.insert(key.clone());
                changes.extend(change(key, Some(object)));
            }
            Ok(watcher::Event::InitDone) => {
                present.retain(|key| !unconfirmed.contains(key));
                changes.extend(unconfirmed.drain().flat_map(|key| change(key, None)));
                changes.extend(first_list.take());
            }
            Ok(watcher::Event::Delete(object)) => {
                let key = key_of(&object);
                present.remove(&key);
                changes.extend(change(key, None));
            }
            Err(error) => {
                Action::Watch.failed();
                tracing::warn!("cannot watch {what}: {error}");
            }
        }
        stream::iter(changes)
    });
    changes.boxed()
}

fn key_of(object: &impl Resource) -> Key {
    match object.namespace() {
        Some(namespace) => format!("{namespace}/{}", object.name_any()).into(),
        None => object.name_any().into(),
    }
}

fn cluster_ips(service: Service) -> Vec<IpAddr> {
    let ips = service.spec.and_then(|spec| spec.cluster_ips);
    ips.iter()
        .flatten()
        .filter_map(|ip| ip.parse().ok())
        .collect()
}

fn node_ports(service: Service) -> BTreeSet<u16> {
    let ports = service.spec.and_then(|spec| spec.ports).unwrap_or_default();
    let numbers = ports.iter().filter_map(|port| port.node_port);
    numbers.filter_map(|port| port.try_into().ok()).collect()
}

fn endpoints(slice: EndpointSlice) -> Option<Endpoints> {
    let name = slice.labels().get("kubernetes.io/service-name")?;
    let addresses = slice
        .endpoints
        .iter()
        .flat_map(|endpoint| &endpoint.addresses);
    Some(Endpoints {
        service: format!("{}/{name}", slice.namespace()?),
        addresses: addresses.filter_map(|ip| ip.parse().ok()).collect(),
    })
}
