//! How many cores keep p95 stretch under a target?

use crate::Run;
use crate::stats::Summary;

pub const MOST_CORES: usize = 1024;

#[derive(Debug)]
pub struct Sizing {
    /// The answer, or `MOST_CORES` if even those miss the target.
    pub cores: usize,
    pub meets_target: bool,
    pub p95_stretch: Option<f64>,
    pub failed: usize,
    pub run: Run,
}

/// Finds a number of cores that meets the target, with no failed call, where one fewer does not.
/// It doubles and then bisects, so it takes more cores to be no worse.
pub fn fewest_cores<E>(
    target: f64,
    mut simulate: impl FnMut(usize) -> Result<Run, E>,
) -> Result<Sizing, E> {
    let mut attempt = |cores| {
        let run = simulate(cores)?;
        let overall = Summary::of(&run).overall;
        let p95_stretch = overall.stretch.map(|stretch| stretch.p95);
        Ok(Sizing {
            cores,
            meets_target: overall.failed == 0 && p95_stretch.is_some_and(|p95| p95 <= target),
            p95_stretch,
            failed: overall.failed,
            run,
        })
    };

    let mut too_few = 0;
    let mut best = attempt(1)?;
    while !best.meets_target && best.cores < MOST_CORES {
        too_few = best.cores;
        best = attempt(best.cores * 2)?;
    }
    while best.meets_target && best.cores - too_few > 1 {
        let middle = attempt(too_few.midpoint(best.cores))?;
        if middle.meets_target {
            best = middle;
        } else {
            too_few = middle.cores;
        }
    }
    Ok(best)
}
