//! The sandboxes that functions run in.

pub(crate) mod protocol;
