//! Functions' way out: a veth pair each, routed and masqueraded through our
//! network namespace, behind a firewall.

mod dns;
mod firewall;
mod forwarding;
mod link;
mod refusals;

use std::{
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixDatagram},
    },
    path::{Path, PathBuf},
    sync::Arc,
};

use ipnet::IpNet;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::link::Link;
use self::{dns::Resolver, link::Links};
use crate::{
    Error, Result,
    error::{Context, blocking, warn_on_error},
    logs::Logs,
    program::{IP, NFT},
};

/// Lists the interfaces where we turned forwarding on. While it exists, there
/// is something to undo.
const JOURNAL: &str = "egress";

pub(crate) struct Egress {
    journal: PathBuf,
    resolver: Resolver,
    links: Arc<Links>,
    /// Held while the firewall changes. False once it has been removed.
    active: Arc<tokio::sync::Mutex<bool>>,
    _refusals: Option<AbortOnDropHandle<()>>,
    _claim: UnixDatagram,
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
        // The firewall is up before anything can be forwarded.
        let opened = forwarding::plan(&journal).and_then(|uplinks| {
            firewall::install(&resolver.servers, &uplinks)?;
            forwarding::set(&uplinks, true)
        });
        opened.inspect_err(|_| warn_on_error(undo(&journal)))?;
        let links = Arc::new(Links::default());
        let refusals = refusals::report(links.clone())
            .inspect_err(|error| tracing::warn!("refused connections will not be logged: {error}"));
        Ok(Self {
            journal,
            resolver,
            links,
            active: Arc::new(true.into()),
            _refusals: refusals.ok(),
            _claim: claim,
        })
    }

    pub(crate) fn resolv_conf(&self, tenant: &str) -> String {
        self.resolver.for_tenant(tenant)
    }

    pub(crate) fn new_link(&self, logs: Arc<Logs>) -> Result<Link> {
        self.links.reserve(logs)
    }

    pub(crate) async fn set_allow(&self, allow: Vec<IpNet>) -> Result<()> {
        let active = self.active.clone().lock_owned().await;
        blocking(move || {
            if *active {
                firewall::allow(&allow)
            } else {
                Ok(())
            }
        })
        .await
    }

    pub(crate) async fn stop(&self) {
        let mut active = self.active.lock().await;
        if std::mem::take(&mut *active) {
            let journal = self.journal.clone();
            warn_on_error(blocking(move || undo(&journal)).await);
        }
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
