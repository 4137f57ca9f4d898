//! Where a sandbox finds the port through which it calls other functions.

/// On each sandbox's loopback.
pub(crate) const PORT: u16 = 9070;

pub(crate) fn url_variable() -> (&'static str, String) {
    ("CORELANE_URL", format!("http://127.0.0.1:{PORT}"))
}
