//! A histogram that takes no lock, which prometheus-client's does.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The sum is kept in these parts of one, since floats have no atomic addition.
const RESOLUTION: f64 = 1e6;

pub struct Histogram {
    /// Ascending. Past the last comes one more bucket, with no bound.
    bounds: &'static [f64],
    counts: Box<[AtomicU64]>,
    sum: AtomicU64,
}

impl Histogram {
    pub fn new(bounds: &'static [f64]) -> Self {
        Self {
            bounds,
            counts: (0..=bounds.len()).map(|_| AtomicU64::new(0)).collect(),
            sum: AtomicU64::new(0),
        }
    }

    pub fn observe(&self, value: f64) {
        let bucket = self.bounds.partition_point(|&bound| bound < value);
        self.counts[bucket].fetch_add(1, Relaxed);
        self.sum
            .fetch_add((value * RESOLUTION + 0.5) as u64, Relaxed);
    }

    /// Takes in the values of one with the same bounds.
    pub fn add(&self, other: &Self) {
        for (own, theirs) in self.counts.iter().zip(&other.counts) {
            own.fetch_add(theirs.load(Relaxed), Relaxed);
        }
        self.sum.fetch_add(other.sum.load(Relaxed), Relaxed);
    }

    pub(crate) fn sum(&self) -> f64 {
        self.sum.load(Relaxed) as f64 / RESOLUTION
    }

    /// Each bound, with the count of the values that lie between it and the one before.
    pub(crate) fn buckets(&self) -> Vec<(f64, u64)> {
        let bounds = self.bounds.iter().copied().chain([f64::INFINITY]);
        let counts = self.counts.iter().map(|count| count.load(Relaxed));
        bounds.zip(counts).collect()
    }
}
