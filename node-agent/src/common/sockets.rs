//! Finds which user holds a TCP socket on this machine, and where a sandbox listens.

#[cfg(test)]
mod fuzz;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeSet,
    fs::File,
    io::{BufRead, BufReader},
    net::{IpAddr, SocketAddr},
};

use tokio::sync::Mutex;

const TABLES: [&str; 2] = ["tcp", "tcp6"];
/// The kernel may skip a row while others come and go.
const ATTEMPTS: usize = 3;
const ESTABLISHED: &str = "01";
const LISTENING: &str = "0A";

/// Asks of the socket at `address` that is connected to `other_end`, or else that listens.
pub(crate) async fn is_root(address: SocketAddr, other_end: Option<SocketAddr>) -> bool {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());
    let lock = ONE_AT_A_TIME.lock().await;
    let search = move || {
        let _lock = lock;
        let tables = TABLES.iter().cycle().take(ATTEMPTS * TABLES.len());
        let mut rows = tables.flat_map(|table| rows(format!("/proc/self/net/{table}")));
        rows.find_map(|row| owner(&row, address, other_end))
    };
    matches!(tokio::task::spawn_blocking(search).await, Ok(Some(0)))
}

/// In the network namespace of this process. It blocks.
pub(crate) fn listening_ports(pid: u32) -> BTreeSet<u16> {
    let rows = (TABLES.iter()).flat_map(|table| rows(format!("/proc/{pid}/net/{table}")));
    let port = |row: String| match row.split_ascii_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTENING, ..] => Some(endpoint(local)?.1),
        _ => None,
    };
    rows.filter_map(port).collect()
}

fn rows(path: String) -> impl Iterator<Item = String> {
    let table = File::open(path).into_iter();
    table.flat_map(|it| BufReader::new(it).lines().map_while(Result::ok))
}

/// A socket that its owner has closed is listed as root's, but with no inode.
fn owner(row: &str, address: SocketAddr, other_end: Option<SocketAddr>) -> Option<u32> {
    let fields: Vec<_> = row.split_ascii_whitespace().collect();
    let [_, local, remote, state, _, _, _, uid, _, inode, ..] = fields[..] else {
        return None;
    };
    let is = |text, wanted: SocketAddr| {
        endpoint(text) == Some((wanted.ip().to_canonical(), wanted.port()))
    };
    let is_match = match other_end {
        Some(other_end) => state == ESTABLISHED && is(remote, other_end),
        None => state == LISTENING,
    };
    (is_match && is(local, address) && inode != "0").then(|| uid.parse().ok())?
}

/// The address is in hexadecimal words of this machine's byte order.
fn endpoint(text: &str) -> Option<(IpAddr, u16)> {
    let (words, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for word in words.as_bytes().chunks(8) {
        let word = u32::from_str_radix(str::from_utf8(word).ok()?, 16).ok()?;
        bytes.extend(word.to_ne_bytes());
    }
    let address = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(four) => IpAddr::from(four),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some((address.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}
