//! Functions' way out: a veth pair each, routed and masqueraded through our
//! network namespace, behind a firewall.

mod dns;
mod firewall;
mod forwarding;
#[cfg(test)]
mod fuzz;
mod ip_versions;
mod link;
mod refusals;

use std::{
    net,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixDatagram},
    },
    path::{Path, PathBuf},
    sync::Arc,
};

use corelane_model::EgressPolicy;
use ipnet::IpNet;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::link::Link;
use self::{
    dns::Resolver, firewall::Destinations, forwarding::Plan, ip_versions::IpVersions, link::Links,
};
use crate::{
    Error, Result,
    error::{Context, warn_on_error},
    program::{IP, NFT},
    threads::blocking,
};

/// Lists the settings that we changed. While it exists, there is something to undo.
const JOURNAL: &str = "egress";

pub(crate) struct Egress {
    journal: PathBuf,
    resolver: Resolver,
    links: Arc<Links>,
    /// Held while the firewall changes. `None` once it has been removed.
    rules: Arc<tokio::sync::Mutex<Option<Rules>>>,
    _refusals: Option<AbortOnDropHandle<()>>,
    _claim: UnixDatagram,
}

struct Rules {
    wanted: Destinations,
    in_force: Destinations,
}

/// To where functions may connect.
pub(crate) enum Change {
    Policy(EgressPolicy),
    Peers(Vec<net::SocketAddr>),
    Cluster(Vec<IpNet>),
    /// Only applies the others, if that failed.
    Retry,
}

/// Undoes what a killed run left, and then sets egress up if it is `wanted`.
pub(crate) async fn start(state_dir: PathBuf, wanted: bool) -> Result<Option<Egress>> {
    blocking(move || {
        let journal = state_dir.join(JOURNAL);
        if wanted {
            return Egress::start(journal).map(Some);
        }
        if journal.exists() {
            warn_on_error(claim().and_then(|_claim| undo(&journal)));
        }
        Ok(None)
    })
    .await
}

impl Egress {
    fn start(journal: PathBuf) -> Result<Self> {
        IP.find()?;
        NFT.find()?;
        let claim = claim()?;
        undo(&journal)?;
        let resolver = Resolver::of_host();
        let wanted = Destinations {
            own: ip_versions::own_addresses()?,
            ..Destinations::default()
        };
        let versions = IpVersions::of(&wanted.own);
        // The firewall is up before anything can be forwarded.
        let opened = Plan::make(versions, &journal).and_then(|plan| {
            firewall::install(&resolver.servers, &plan, &wanted)?;
            plan.carry_out()
        });
        opened.inspect_err(|_| warn_on_error(undo(&journal)))?;
        let in_force = wanted.clone();
        let rules = Rules { wanted, in_force };
        let links = Arc::new(Links::new(versions));
        let refusals = refusals::report(links.clone())
            .inspect_err(|error| tracing::warn!("refused connections will not be logged: {error}"));
        Ok(Self {
            journal,
            resolver,
            links,
            rules: Arc::new(Some(rules).into()),
            _refusals: refusals.ok(),
            _claim: claim,
        })
    }

    pub(crate) fn resolv_conf(&self, tenant: &str) -> String {
        self.resolver.for_tenant(tenant)
    }

    pub(crate) fn new_link(&self, tenant: &str) -> Result<Link> {
        self.links.reserve(tenant)
    }

    pub(crate) async fn stop(&self) {
        let mut rules = self.rules.lock().await;
        if rules.take().is_some() {
            let journal = self.journal.clone();
            warn_on_error(blocking(move || undo(&journal)).await);
        }
    }

    /// It holds for running functions too.
    pub(crate) async fn change(&self, change: Change) -> Result<()> {
        let (mut rules, links) = (self.rules.clone().lock_owned().await, self.links.clone());
        blocking(move || {
            let Some(Rules { wanted, in_force }) = &mut *rules else {
                return Ok(());
            };
            match change {
                Change::Policy(policy) => wanted.policy = policy,
                Change::Peers(mut peers) => {
                    peers.sort();
                    peers.dedup();
                    wanted.peers = peers;
                }
                Change::Cluster(ranges) => wanted.cluster = ranges,
                Change::Retry => {}
            }
            if wanted != in_force {
                firewall::apply(&wanted.script(|tenant| links.group_of(tenant)))?;
                in_force.clone_from(wanted);
            }
            Ok(())
        })
        .await
    }
}

/// An abstract socket name is a lock on exactly one network namespace.
fn claim() -> Result<UnixDatagram> {
    let name = SocketAddr::from_abstract_name("corelane-egress");
    match name.and_then(|name| UnixDatagram::bind_addr(&name)) {
        Err(error) if error.kind() == std::io::ErrorKind::AddrInUse => Err(Error::EgressInUse),
        result => result.context("claim the network namespace"),
    }
}

fn undo(journal: &Path) -> Result<()> {
    link::remove_all();
    forwarding::restore(journal)?;
    firewall::remove()
}
