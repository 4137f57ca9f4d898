//! How long one class of calls takes.

use crate::Nanos;

/// Enough to show a tail, and few enough to follow a change.
const KEPT: usize = 32;

/// Floats in a whole array, so that the compiler can go through several at once.
#[derive(Debug, Default)]
pub(crate) struct Durations {
    recent: [f32; KEPT],
    count: usize,
    total: f64,
    mean: Option<Nanos>,
}

impl Durations {
    pub(crate) fn len(&self) -> usize {
        self.count.min(KEPT)
    }

    pub(crate) fn record(&mut self, duration: Nanos) {
        let new = duration as f32;
        let old = std::mem::replace(&mut self.recent[self.count % KEPT], new);
        self.total += f64::from(new) - f64::from(old);
        self.count += 1;
        self.mean = Some((self.total / self.len() as f64) as Nanos);
    }

    /// Oldest first.
    pub(crate) fn iter(&self) -> impl Iterator<Item = Nanos> {
        (self.count - self.len()..self.count).map(|at| self.recent[at % KEPT] as Nanos)
    }

    pub(crate) fn mean(&self) -> Option<Nanos> {
        self.mean
    }

    /// What is left of a call that has run for `age`, going by the calls that got as far.
    ///
    /// One imagined call joins them, so that there is an answer past the longest. It has twice its
    /// overrun left, which is little for a call just past its time, and at most its age.
    pub(crate) fn left(&self, age: Nanos) -> Option<Nanos> {
        let overrun = age.saturating_sub(self.mean?);
        if age == 0 {
            return self.mean;
        }
        let (total, count) = self.beyond(age as f32);
        let imagined = overrun.saturating_mul(2).min(age) as f32;
        Some(((total + imagined) / (count + f32::from(overrun > 0)).max(1.0)) as Nanos)
    }

    /// By how much calls outlasted `age` in all, and how many did.
    fn beyond(&self, age: f32) -> (f32, f32) {
        let (mut totals, mut counts) = ([0.0; 4], [0.0; 4]);
        for four in self.recent.as_chunks::<4>().0 {
            for lane in 0..4 {
                let more = four[lane] - age;
                totals[lane] += if more > 0.0 { more } else { 0.0 };
                counts[lane] += if more > 0.0 { 1.0 } else { 0.0 };
            }
        }
        (totals.iter().sum(), counts.iter().sum())
    }
}
