//! The veth pair between a sandbox and us.

use std::{
    collections::{HashMap, hash_map::Entry},
    fs, io,
    net::Ipv4Addr,
    sync::Arc,
    thread,
};

use ipnet::Ipv4Net;
use parking_lot::Mutex;

use super::forwarding;
use crate::{
    Error, Result,
    error::{Context, blocking},
    logs::Logs,
    netns::Netns,
    program::IP,
};

/// Link-local, so that it hides no network of the cluster's, and clear of the
/// addresses that clouds and node-local DNS use.
pub(super) const NETWORK: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(169, 254, 64, 0), 19);
const GATEWAY: Ipv4Addr = Ipv4Addr::new(169, 254, 64, 1);
/// What is left of `NETWORK` after its own address, the gateway and broadcast.
const CAPACITY: u32 = (1 << (32 - NETWORK.prefix_len())) - 3;
pub(super) const NAME_PREFIX: &str = "clfn";
/// Lets one command delete all of our interfaces.
const LINK_GROUP: &str = "7070";

#[derive(Default)]
pub(super) struct Links(Mutex<Addresses>);

#[derive(Default)]
struct Addresses {
    in_use: HashMap<Ipv4Addr, Arc<Logs>>,
    last: u32,
}

/// Holds its address until dropped.
pub(crate) struct Link {
    links: Arc<Links>,
    address: Ipv4Addr,
    name: String,
}

impl Links {
    /// Addresses go round, so that a new sandbox inherits no tracked connection.
    pub(super) fn reserve(self: &Arc<Self>, logs: Arc<Logs>) -> Result<Link> {
        let mut addresses = self.0.lock();
        for _ in 0..CAPACITY {
            addresses.last = addresses.last % CAPACITY + 1;
            let address = Ipv4Addr::from_bits(GATEWAY.to_bits() + addresses.last);
            if let Entry::Vacant(free) = addresses.in_use.entry(address) {
                free.insert(logs);
                return Ok(Link {
                    links: self.clone(),
                    address,
                    name: format!("{NAME_PREFIX}{}", addresses.last),
                });
            }
        }
        Err(Error::Invalid(format!(
            "a node with egress holds at most {CAPACITY} sandboxes"
        )))
    }

    pub(super) fn logs_of(&self, address: Ipv4Addr) -> Option<Arc<Logs>> {
        self.0.lock().in_use.get(&address).cloned()
    }
}

impl Link {
    pub(crate) async fn connect(&self, pid: u32, netns: Netns) -> Result<()> {
        let (name, address) = (self.name.clone(), self.address);
        blocking(move || {
            batch(&format!(
                "link add {name} group {LINK_GROUP} type veth peer name eth0 netns {pid}
                 address add {GATEWAY} peer {address} dev {name} scope link
                 link set {name} up"
            ))?;
            disable_ipv6(&name);
            forwarding::set(&[&name], true)?;
            let inside = move || {
                netns.enter().context("enter the sandbox's network")?;
                disable_ipv6("eth0");
                batch(&format!(
                    "address add {address} peer {GATEWAY} dev eth0
                     link set eth0 up
                     route add default via {GATEWAY}"
                ))
            };
            let action = "configure the sandbox's network";
            let thread = thread::Builder::new().spawn(inside).context(action)?;
            let panicked = |_| io::Error::other("the thread panicked");
            thread.join().map_err(panicked).context(action)?
        })
        .await
    }

    pub(crate) async fn remove(self) {
        // It may have gone already, with the sandbox's namespace.
        let _ = blocking(move || IP.run(&["link", "delete", &self.name], "")).await;
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.links.0.lock().in_use.remove(&self.address);
    }
}

pub(super) fn remove_all() {
    // It fails when there are none.
    let _ = IP.run(&["link", "delete", "group", LINK_GROUP], "");
}

fn batch(commands: &str) -> Result<()> {
    IP.run(&["-batch", "-"], &format!("{commands}\n"))
}

/// The firewall refuses IPv6 anyway, and a kernel may lack it.
fn disable_ipv6(interface: &str) {
    let _ = fs::write(
        format!("/proc/sys/net/ipv6/conf/{interface}/disable_ipv6"),
        "1",
    );
}
