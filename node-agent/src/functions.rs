//! Functions and their revisions.

pub(crate) mod warm_state;
