//! What throttled sandboxes have taken from calls, beyond what they may.

use std::collections::BTreeMap;

use crate::{Nanos, Placement};

/// What throttled sandboxes may take between them of a core that calls are using. Freezing them
/// takes a little too, and 2% is promised.
const ALLOWANCE: f64 = 0.015;

#[derive(Debug, Default)]
pub(super) struct Overuse(BTreeMap<Placement, Nanos>);

impl Overuse {
    /// Time on a spare core is taken from nobody.
    pub(super) fn add(&mut self, placement: Placement, used: Nanos, spare: &[usize]) {
        let was_spare = match placement {
            Placement::Core(core) => spare.contains(&core),
            Placement::Shared => !spare.is_empty(),
        };
        if used > 0 && !was_spare {
            *self.0.entry(placement).or_default() += used;
        }
    }

    /// Takes off what is allowed in this much time.
    pub(super) fn allow(&mut self, elapsed: Nanos, cores: usize) {
        let each = (elapsed as f64 * ALLOWANCE) as Nanos;
        self.0.retain(|placement, over| {
            *over = over.saturating_sub(match placement {
                Placement::Core(_) => each,
                Placement::Shared => each * cores as Nanos,
            });
            *over > 0
        });
    }

    pub(super) fn has(&self, placement: Placement) -> bool {
        self.0.contains_key(&placement)
    }
}
