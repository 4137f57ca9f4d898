//! The veth pair between a sandbox and us. Its interface group tells the firewall whose it is.

use std::{
    collections::{HashMap, HashSet},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::Arc,
};

use ipnet::IpNet;
use nix::net::if_::if_nametoindex;
use parking_lot::Mutex;

use super::{forwarding, ip_versions::IpVersions};
use crate::{
    Error, Result,
    error::Context,
    logs::Logs,
    netns::Netns,
    program::IP,
    threads::{blocking, on_own_thread},
};

/// In 169.254.64.0/19: link-local, so that it hides no network of the cluster's, and clear
/// of the addresses that clouds and node-local DNS use.
const IPV4_GATEWAY: Ipv4Addr = Ipv4Addr::new(169, 254, 64, 1);
/// What is left of that range after its own address, the gateway and broadcast.
const CAPACITY: u16 = (1 << 13) - 3;
/// Unique-local, since a link-local IPv6 source is never forwarded.
const IPV6_BASE: Ipv6Addr = Ipv6Addr::new(0xfd6c, 0x9b1e, 0x7070, 0, 0, 0, 0, 0);
pub(super) const IPV6_NETWORK: IpNet = IpNet::new_assert(IpAddr::V6(IPV6_BASE), 64);
pub(super) const NAME_PREFIX: &str = "clfn";
/// Lets one command delete all of our interfaces. Tenants' groups follow it.
const REMOVAL_GROUP: u32 = 70_700_000;

pub(super) struct Links {
    versions: IpVersions,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    in_use: HashSet<u16>,
    last: u16,
    /// By the index of our end.
    logs: HashMap<u32, Arc<Logs>>,
    groups: HashMap<String, u32>,
}

/// Holds its number, and so its name and addresses, until dropped.
pub(crate) struct Link {
    links: Arc<Links>,
    number: u16,
    group: u32,
    index: Option<u32>,
}

impl Links {
    pub(super) fn new(versions: IpVersions) -> Self {
        let table = Mutex::default();
        Self { versions, table }
    }

    /// Numbers go round, so that a new sandbox inherits no tracked connection.
    pub(super) fn reserve(self: &Arc<Self>, tenant: &str) -> Result<Link> {
        let group = self.group_of(tenant);
        let mut table = self.table.lock();
        for _ in 0..CAPACITY {
            let number = table.last % CAPACITY + 1;
            table.last = number;
            if table.in_use.insert(number) {
                return Ok(Link {
                    links: self.clone(),
                    number,
                    group,
                    index: None,
                });
            }
        }
        Err(Error::Invalid(format!(
            "a node with egress holds at most {CAPACITY} sandboxes"
        )))
    }

    /// No other tenant ever gets the same.
    pub(super) fn group_of(&self, tenant: &str) -> u32 {
        let groups = &mut self.table.lock().groups;
        let next = REMOVAL_GROUP + 1 + groups.len() as u32;
        *groups.entry(tenant.to_owned()).or_insert(next)
    }

    pub(super) fn logs_of(&self, interface: u32) -> Option<Arc<Logs>> {
        self.table.lock().logs.get(&interface).cloned()
    }
}

impl Link {
    pub(crate) async fn connect(&mut self, pid: u32, netns: Netns, logs: Arc<Logs>) -> Result<()> {
        let (name, group, ipv6) = (self.name(), self.group, self.links.versions.ipv6);
        let (outside, inside) = self.commands();
        let index = blocking(move || {
            let add = format!("link add {name} group {group} type veth peer name eth0 netns {pid}");
            // Some hosts turn IPv6 off on new interfaces, and then its addresses must wait.
            let (first, second) = match ipv6 {
                true => (add, outside),
                false => (add + "\n" + &outside, String::new()),
            };
            batch(&first)?;
            forwarding::set_ipv6(&name, ipv6)?;
            forwarding::forward_ipv4(&name)?;
            batch(&second)?;
            on_own_thread(move || {
                netns.enter().context("enter the sandbox's network")?;
                forwarding::set_ipv6("eth0", ipv6)?;
                batch(&inside)
            })?;
            if_nametoindex(&*name).context("find the sandbox's interface")
        });
        let index = *self.index.insert(index.await?);
        self.links.table.lock().logs.insert(index, logs);
        Ok(())
    }

    /// For our end, and for the sandbox's.
    fn commands(&self) -> (String, String) {
        let (name, number, versions) = (self.name(), self.number, self.links.versions);
        let mut outside = format!("link set {name} up\n");
        let mut inside = "link set eth0 up\n".to_owned();
        if versions.ipv4 {
            let address = Ipv4Addr::from_bits(IPV4_GATEWAY.to_bits() + u32::from(number));
            outside +=
                &format!("address add {IPV4_GATEWAY} peer {address} dev {name} scope link\n");
            inside += &format!(
                "address add {address} peer {IPV4_GATEWAY} dev eth0
                 route add default via {IPV4_GATEWAY}\n"
            );
        }
        if versions.ipv6 {
            // Checking for duplicates would hold the first connection up for a second.
            let address = Ipv6Addr::from_bits(IPV6_BASE.to_bits() + u128::from(number));
            outside = format!(
                "link set {name} addrgenmode none
                 {outside}address add fe80::1/64 dev {name} nodad
                 route add {address} dev {name}\n"
            );
            inside = format!(
                "link set eth0 addrgenmode none
                 {inside}address add fe80::2/64 dev eth0 nodad
                 address add {address} dev eth0 nodad
                 route add default via fe80::1 dev eth0\n"
            );
        }
        (outside, inside)
    }

    fn name(&self) -> String {
        format!("{NAME_PREFIX}{}", self.number)
    }

    pub(crate) async fn remove(self) {
        // It may have gone already, with the sandbox's namespace.
        let _ = blocking(move || IP.run(&["link", "delete", &self.name()], "")).await;
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        let mut table = self.links.table.lock();
        table.in_use.remove(&self.number);
        if let Some(index) = self.index {
            table.logs.remove(&index);
        }
    }
}

pub(super) fn remove_all() {
    let names = forwarding::ipv4_interfaces().unwrap_or_default();
    let ours = names.iter().filter(|name| name.starts_with(NAME_PREFIX));
    let regroup = ours.map(|name| format!("link set {name} down group {REMOVAL_GROUP}\n"));
    let commands = regroup.collect::<String>() + &format!("link delete group {REMOVAL_GROUP}\n");
    // It fails when there are none, or when one goes meanwhile.
    let _ = IP.run(&["-force", "-batch", "-"], &commands);
}

fn batch(commands: &str) -> Result<()> {
    match commands {
        "" => Ok(()),
        _ => IP.run(&["-batch", "-"], commands),
    }
}
