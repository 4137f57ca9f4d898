//! The paper's workload: a fixed number of calls at uniformly random times.

mod error;
mod mix;
#[cfg(test)]
mod tests;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

pub use error::BurstError;
pub use mix::Mix;

use crate::limits::{MAX_CALLS, MAX_REPETITIONS, MAX_TIME};
use crate::text::counted;
use crate::{Call, Function, Micros, Workload, seconds};

/// For each core and each unit of intensity.
const CALLS_A_MINUTE: f64 = 1.1;

#[derive(Clone, Debug)]
pub struct Burst {
    pub cores: usize,
    pub intensity: f64,
    /// The time within which a repetition's calls arrive.
    pub window: Micros,
    /// Repetition `i` is drawn from `seed + i`.
    pub seed: u64,
    pub repetitions: usize,
}

impl Burst {
    pub fn generate(&self, mix: &Mix) -> Result<Workload, BurstError> {
        let total = self.calls()?;
        let mut workload = Workload::default();
        let mut calls = Vec::with_capacity(total);
        for (entry, count) in mix.entries().iter().zip(mix.apportion(total)?) {
            let call = Call {
                function: workload.functions.len() as u32,
                route: (entry.route.as_ref()).map(|route| workload.routes.intern(route)),
                bytes: entry.payload.as_ref().map_or(0, |body| body.len() as u64),
                duration: entry.duration.unwrap_or(0),
                cpu: entry.cpu,
                arrival: 0,
            };
            calls.extend(std::iter::repeat_n(call, count));
            workload.functions.push(Function {
                name: entry.name.clone(),
                payload: entry.payload.clone(),
                ..Function::default()
            });
        }
        let seeds = (0..self.repetitions as u64).map(|index| self.seed.wrapping_add(index));
        workload.sequences = seeds.map(|seed| self.scatter(&calls, seed)).collect();
        workload.description = format!(
            "{} of {} in {} s (intensity {} for {}, seed {})",
            counted(self.repetitions, "burst"),
            counted(total, "call"),
            seconds(self.window),
            self.intensity,
            counted(self.cores, "core"),
            self.seed,
        );
        Ok(workload)
    }

    /// How many calls one repetition has.
    fn calls(&self) -> Result<usize, BurstError> {
        if !(1..=MAX_REPETITIONS).contains(&self.repetitions) {
            return Err(BurstError::Repetitions);
        }
        if self.window > MAX_TIME {
            return Err(BurstError::WindowTooLong);
        }
        let rate = CALLS_A_MINUTE * self.cores as f64 * self.intensity;
        match (rate * seconds(self.window) / 60.0).round() as usize {
            0 => Err(BurstError::Empty),
            calls if calls > MAX_CALLS / self.repetitions => Err(BurstError::TooManyCalls),
            calls => Ok(calls),
        }
    }

    fn scatter(&self, calls: &[Call], seed: u64) -> Vec<Call> {
        // A named generator, so that a seed means the same burst in every release.
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut calls = calls.to_vec();
        for call in &mut calls {
            call.arrival = random.random_range(0..self.window);
        }
        calls.sort_by_key(|call| call.arrival);
        calls
    }
}
