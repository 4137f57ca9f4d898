//! The patterns of `matchImages`, and of the keys in a plugin's answer.

use corelane_model::registry::canonical;

/// Hosts match label by label, where `*` is any text. Ports are equal, and paths a prefix.
pub(super) fn matches(pattern: &str, repository: &str) -> bool {
    let (globs, wanted_port, prefix) = parts(pattern);
    let (host, port, path) = parts(repository);
    let (globs, labels) = (globs.split('.'), host.split('.'));
    wanted_port == port
        && path.starts_with(prefix)
        && globs.clone().count() == labels.clone().count()
        && globs.zip(labels).all(|(glob, label)| fits(glob, label))
}

/// The values whose patterns match: longer paths before shorter ones, and names before globs.
pub(super) fn closest_first<T>(mut scoped: Vec<(String, T)>, repository: &str) -> Vec<T> {
    scoped.retain(|(pattern, _)| matches(pattern, repository));
    scoped.sort_by(|(a, _), (b, _)| parts(b).cmp(&parts(a)));
    scoped.into_iter().map(|(_, value)| value).collect()
}

fn parts(text: &str) -> (&str, &str, &str) {
    let text = text.split_once("://").map_or(text, |(_, rest)| rest);
    let (address, path) = text.split_once('/').unwrap_or((text, ""));
    let (host, port) = address.split_once(':').unwrap_or((address, ""));
    // Docker's own key is https://index.docker.io/v1/.
    let path = if ["v1/", "v2/"].contains(&path) {
        ""
    } else {
        path
    };
    (canonical(host), port, path)
}

fn fits(glob: &str, label: &str) -> bool {
    let Some((start, globbed)) = glob.split_once('*') else {
        return glob == label;
    };
    let (middle, end) = globbed.rsplit_once('*').unwrap_or(("", globbed));
    let inside = label
        .strip_prefix(start)
        .and_then(|it| it.strip_suffix(end));
    let follow = |inside| {
        let mut pieces = middle.split('*');
        pieces.try_fold(inside, |rest: &str, piece| Some(rest.split_once(piece)?.1))
    };
    inside.and_then(follow).is_some()
}
