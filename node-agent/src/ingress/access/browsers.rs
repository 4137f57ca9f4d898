//! Keeps web pages from a node that asks for no token.

use std::net::IpAddr;

use corelane_auth::Refusal;
use http::{HeaderName, header, request::Parts, uri::Authority};

/// A page cannot remove these. `Sec-Fetch-Mode` is not among them, since Node's fetch sends it too.
static MARKS: [HeaderName; 4] = [
    header::ORIGIN,
    header::REFERER,
    HeaderName::from_static("sec-fetch-site"),
    HeaderName::from_static("sec-fetch-dest"),
];
/// An older browser sends no mark for an image, if the page forbids referrers.
const USER_AGENTS: [&[u8]; 2] = [b"Mozilla/", b"Opera/"];

pub(super) fn refuse(head: &Parts, is_in_domain: bool) -> Result<(), Refusal> {
    let agent = head.headers.get(header::USER_AGENT);
    let agent = agent.map_or(&b""[..], |agent| agent.as_bytes());
    let is_browser = USER_AGENTS.iter().any(|it| agent.starts_with(it));
    let mark = head.headers.keys().find(|it| MARKS.contains(it));
    let cause = if let Some(mark) = mark
        .map(HeaderName::as_str)
        .or(is_browser.then_some("user-agent"))
    {
        format!("its {mark} header is a browser's")
    } else if !is_in_domain && !names_loopback(head) {
        "its Host is not localhost or a loopback address".to_owned()
    } else {
        return Ok(());
    };
    Err(Refusal::Forbidden(format!(
        "a web page may have sent this request, as {cause}: start the node with --token-file to take such calls"
    )))
}

/// A page whose own name has been pointed at loopback still sends that name.
fn names_loopback(head: &Parts) -> bool {
    let is_loopback = |authority: &Authority| {
        let address = authority.host().trim_matches(['[', ']']).parse::<IpAddr>();
        address.is_ok_and(|it| it.to_canonical().is_loopback())
            || authority.host().eq_ignore_ascii_case("localhost")
    };
    let mut hosts = head.headers.get_all(header::HOST).iter();
    head.uri.authority().is_none_or(is_loopback)
        && hosts.all(|host| Authority::try_from(host.as_bytes()).is_ok_and(|it| is_loopback(&it)))
}
