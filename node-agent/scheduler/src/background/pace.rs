//! How fast an idle sandbox may run, and how often that is decided.

use crate::{MILLISECOND, Nanos};

pub(super) const REVIEW: Nanos = 100 * MILLISECOND;
/// While any sandbox wants a core.
pub(super) const QUICK_REVIEW: Nanos = 10 * MILLISECOND;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pace {
    #[default]
    Frozen,
    /// Held to 1% of a core.
    Throttled,
    /// On this core.
    Running(usize),
}
