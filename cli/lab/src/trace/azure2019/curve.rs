//! Draws durations from percentiles.

use crate::Micros;

pub(super) const PERCENTILES: [u8; 7] = [0, 1, 25, 50, 75, 99, 100];

/// A function's durations by rank. Straight lines between its percentiles would overstate a long
/// tail, and so the load; they are bent until the mean is the stated one.
pub(super) struct Curve {
    points: [f64; PERCENTILES.len()],
    bend: f64,
}

impl Curve {
    pub(super) fn new(points: [f64; PERCENTILES.len()], mean: f64) -> Self {
        let (mut floor, mut rise) = (0.0, 0.0);
        for (ranks, ends) in PERCENTILES.windows(2).zip(points.windows(2)) {
            let share = f64::from(ranks[1] - ranks[0]) / 100.0;
            floor += share * ends[0];
            rise += share * (ends[1] - ends[0]);
        }
        // The mean of x^bend over 0..1 is 1 / (bend + 1).
        let height = ((mean - floor) / rise.max(1.0)).clamp(0.01, 0.99);
        let bend = 1.0 / height - 1.0;
        Self { points, bend }
    }

    /// `fraction` is in `0..1`.
    pub(super) fn at(&self, fraction: f64) -> Micros {
        let rank = fraction * 100.0;
        let ranks = PERCENTILES.map(f64::from);
        let low = ranks[1..ranks.len() - 1].partition_point(|&point| point <= rank);
        let along = (rank - ranks[low]) / (ranks[low + 1] - ranks[low]);
        let rise = self.points[low + 1] - self.points[low];
        (self.points[low] + rise * along.powf(self.bend)).ceil() as Micros
    }
}
