//! Functions use the name servers that we do.

use std::{fs, net::IpAddr};

use super::ip_versions::is_routable;

/// The second lists the real servers behind systemd's stub on loopback.
const FILES: [&str; 2] = ["/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"];

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Resolver {
    /// Only those that a sandbox can reach.
    pub(super) servers: Vec<IpAddr>,
    search: Vec<String>,
    options: Vec<String>,
}

impl Resolver {
    pub(super) fn of_host() -> Self {
        let files = FILES.iter().filter_map(|path| fs::read(path).ok());
        let mut resolvers = files.map(|bytes| Self::parse(&String::from_utf8_lossy(&bytes)));
        let found = resolvers.find(|resolver| !resolver.servers.is_empty());
        found.unwrap_or_else(|| {
            tracing::warn!(
                "functions have no DNS: {} names no server that a sandbox can reach",
                FILES[0]
            );
            Self::default()
        })
    }

    pub(super) fn parse(text: &str) -> Self {
        let mut resolver = Self::default();
        for line in text.lines() {
            let mut words = line
                .split_whitespace()
                .take_while(|word| !word.starts_with(['#', ';']));
            match words.next() {
                Some("nameserver") => {
                    let server = words.next().and_then(|word| word.parse::<IpAddr>().ok());
                    resolver.servers.extend(server.filter(is_routable));
                }
                Some("search" | "domain") => resolver.search = words.map(str::to_owned).collect(),
                Some("options") => resolver.options.extend(words.map(str::to_owned)),
                _ => {}
            }
        }
        resolver
    }

    /// In a pod, short names resolve in the function's namespace instead of ours.
    pub(super) fn for_tenant(&self, tenant: &str) -> String {
        let mut search = self.search.clone();
        let is_label = |c: char| c.is_ascii_alphanumeric() || c == '-';
        if let [own, services, ..] = &mut search[..]
            && services.starts_with("svc.")
            && own
                .split_once('.')
                .is_some_and(|(_, rest)| rest == services)
            && !tenant.is_empty()
            && tenant.chars().all(is_label)
        {
            *own = format!("{tenant}.{services}");
        }
        let mut text: String = self
            .servers
            .iter()
            .map(|server| format!("nameserver {server}\n"))
            .collect();
        for (keyword, words) in [("search", &search), ("options", &self.options)] {
            if !words.is_empty() {
                text += &format!("{keyword} {}\n", words.join(" "));
            }
        }
        text
    }
}

#[cfg(test)]
mod tests;
