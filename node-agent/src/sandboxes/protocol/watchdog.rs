//! OpenFaaS's watchdog, which stands between us and the function in its images.

use corelane_model::{PORT, Revision};
use corelane_sandbox::Image;
use http::Uri;

use super::conventions::variable;

/// Its timeouts would end a call at 10 or 30 s, paused or not, so `timeout` takes their place.
const DEFAULTS: [(&str, &str); 4] = [
    ("read_timeout", "24h"),
    ("write_timeout", "24h"),
    ("exec_timeout", "24h"),
    // How long it waits after SIGTERM. Unset, it follows `write_timeout`.
    ("healthcheck_interval", "1ms"),
];

pub(super) fn environment(revision: &Revision, image: &Image) -> Vec<(&'static str, String)> {
    let is_set = |name| variable(revision, image, name).is_some();
    let mut env = vec![("port", PORT.to_string())];
    if is_set("fprocess") || is_set("function_process") {
        let unset = DEFAULTS.into_iter().filter(|(name, _)| !is_set(name));
        env.extend(unset.map(|(name, value)| (name, value.to_owned())));
    }
    env
}

/// It listens before the server behind it does, and fails calls until then.
pub(super) fn upstream_port(revision: &Revision, image: &Image) -> Option<u16> {
    let variable = |name| variable(revision, image, name);
    let url = variable("http_upstream_url").or(variable("upstream_url"))?;
    let url = url.parse::<Uri>().ok()?;
    let is_inside = variable("mode") == Some("http") && url.host() == Some("127.0.0.1");
    url.port_u16().filter(|_| is_inside)
}
