//! Which registry an image is in, and patterns that stand for registries.

/// Marks an image as the path of an OCI layout.
pub const OCI: &str = "oci:";
pub const DOCKER_HUB: &str = "docker.io";
/// The entry of `registries` that stands for every registry at a public address.
const ANY: &str = "*";

/// An image's registry, and what follows it.
pub fn split(image: &str) -> (&str, &str) {
    // As containerd does, since a path has no capitals.
    let is_host = |part: &str| {
        part.contains(['.', ':']) || part == "localhost" || part.contains(char::is_uppercase)
    };
    match image.split_once('/') {
        Some((host, path)) if is_host(host) => (canonical(host), path),
        _ => (DOCKER_HUB, image),
    }
}

/// An image's name in full, with no tag or digest, and its tag.
pub fn repository(image: &str) -> (String, &str) {
    let (host, path) = split(image);
    let path = path.split('@').next().unwrap_or(path);
    let (path, tag) = path.split_once(':').unwrap_or((path, "latest"));
    match host == DOCKER_HUB && !path.contains('/') {
        true => (format!("{host}/library/{path}"), tag),
        false => (format!("{host}/{path}"), tag),
    }
}

/// Docker Hub has several names.
pub fn canonical(host: &str) -> &str {
    match host {
        "index.docker.io" | "registry-1.docker.io" => DOCKER_HUB,
        _ => host,
    }
}

/// `*` stands for one label of a host name.
pub fn host_matches(pattern: &str, host: &str) -> bool {
    let (pattern, pattern_port) = pattern.split_once(':').unwrap_or((pattern, ""));
    let (host, port) = host.split_once(':').unwrap_or((host, ""));
    let (patterns, labels) = (pattern.split('.'), host.split('.'));
    pattern_port == port
        && patterns.clone().count() == labels.clone().count()
        && (patterns.zip(labels)).all(|(it, label)| it == "*" || it.eq_ignore_ascii_case(label))
}

pub fn is_under(path: &str, prefix: &str) -> bool {
    let ends_a_part = |rest: &str| rest.is_empty() || rest.starts_with(['/', ':', '@']);
    prefix.is_empty() || path.strip_prefix(prefix).is_some_and(ends_a_part)
}

/// How closely a policy's `registries` names something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Listing {
    Absent,
    /// Only as any registry at all.
    Any,
    ByPattern,
    ByName,
}

/// Of a host, whatever paths the entries name.
pub fn host_listing(entries: Option<&[String]>, host: &str) -> Listing {
    listing(entries, canonical(host), |_| true)
}

pub fn image_listing(entries: Option<&[String]>, image: &str) -> Listing {
    let (host, path) = split(image);
    let official = (host == DOCKER_HUB && !path.contains('/')).then(|| format!("library/{path}"));
    let path = official.as_deref().unwrap_or(path);
    listing(entries, host, |prefix| is_under(path, prefix))
}

fn listing(entries: Option<&[String]>, host: &str, fits: impl Fn(&str) -> bool) -> Listing {
    let Some(entries) = entries else {
        return Listing::Any;
    };
    let judge = |entry: &String| {
        let (pattern, prefix) = entry.split_once('/').unwrap_or((entry, ""));
        match host_matches(canonical(pattern), host) && fits(prefix) {
            _ if entry == ANY => Listing::Any,
            false => Listing::Absent,
            true if pattern.contains('*') => Listing::ByPattern,
            true => Listing::ByName,
        }
    };
    entries.iter().map(judge).max().unwrap_or(Listing::Absent)
}
