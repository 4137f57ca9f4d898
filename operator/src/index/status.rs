//! What statuses say. It is all derived from the other parts, and nothing is kept.

mod function;
mod policy;
mod verdict;

pub(super) use self::{function::FunctionView, policy::of_policy};
use super::messages::{Counts, Status};

/// By the statuses that were last written, so that it agrees with kubectl.
pub(super) fn count_functions<'a>(written: impl Iterator<Item = &'a Status>) -> Counts {
    let mut counts = Counts::default();
    for status in written {
        let Status::Function(status) = status else {
            continue;
        };
        let mut conditions = status.conditions.iter();
        match conditions.find(|it| it.type_ == verdict::READY) {
            Some(ready) if ready.status == "True" => counts.ready += 1,
            Some(_) => counts.unready += 1,
            None => counts.unknown += 1,
        }
    }
    counts
}
