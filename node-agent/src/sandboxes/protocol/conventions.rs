//! What several protocols do alike.

use std::time::Duration;

use corelane_model::Revision;
use corelane_sandbox::Image;

/// As the function's owner set it, in its spec or in its image.
pub(super) fn variable<'a>(
    revision: &'a Revision,
    image: &'a Image,
    name: &str,
) -> Option<&'a str> {
    let in_spec = revision.env.get(name).map(String::as_str);
    in_spec.or_else(|| image.variable(name))
}

/// When a call with this timeout must end, as both Lambda and OpenWhisk put it.
pub(super) fn deadline_unix_millis(timeout: Duration) -> u128 {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    (now + timeout).as_millis()
}
