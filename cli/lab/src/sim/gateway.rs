//! Which node each call is sent to.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Gateway {
    #[default]
    RoundRobin,
    Random,
    /// All go to the first node, as one gRPC connection does.
    One,
}

impl Gateway {
    /// A node for each call in turn, without end.
    pub(super) fn spread(self, nodes: usize, seed: u64) -> impl Iterator<Item = usize> {
        // Not the stream that drew the arrivals from the same seed.
        let mut random = Xoshiro256PlusPlus::seed_from_u64(!seed);
        (0..nodes).cycle().map(move |turn| match self {
            Self::RoundRobin => turn,
            Self::Random => random.random_range(0..nodes),
            Self::One => 0,
        })
    }
}
