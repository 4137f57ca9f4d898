use crate::Micros;

/// Virtual time is finer than a trace's, so that shares of a core add up without drift.
pub(super) type Nanos = u64;

pub(super) const NEVER: Nanos = Nanos::MAX;

pub(super) fn nanos(time: Micros) -> Nanos {
    time.saturating_mul(1000)
}
