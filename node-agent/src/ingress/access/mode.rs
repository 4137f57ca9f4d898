//! What a node asks of its callers.

use corelane_auth::Decisions;

pub(super) enum Mode {
    /// Any program on this machine may call, and root may do the rest.
    Loopback,
    /// One token allows everything.
    SharedToken,
    Kubernetes(Box<Decisions>),
}
