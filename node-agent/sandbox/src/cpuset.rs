use std::{collections::BTreeSet, fmt, fs, io, path::Path, str::FromStr, sync::Arc};

use nix::{sched, unistd::Pid};

/// The most CPUs that Linux can be built for.
const MAX_CPUS: u32 = 8192;

/// A set of CPUs, written as the kernel does: `0-1,4`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CpuSet(Arc<[u32]>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is not a list of CPUs: write numbers below {MAX_CPUS} and rising ranges, as in 0-1,4"
)]
pub struct ParseCpuSetError(String);

impl CpuSet {
    pub fn single(cpu: u32) -> Self {
        Self(Arc::new([cpu]))
    }

    /// The CPUs that this process may run on.
    pub fn allowed() -> io::Result<Self> {
        Self::allowed_to(std::process::id())
    }

    pub(crate) fn allowed_to(thread: u32) -> io::Result<Self> {
        let mask = sched::sched_getaffinity(Pid::from_raw(thread.cast_signed()))?;
        Ok((0..MAX_CPUS)
            .filter(|&cpu| mask.is_set(cpu as usize) == Ok(true))
            .collect())
    }

    /// All of the machine's CPUs.
    pub fn online() -> io::Result<Self> {
        Self::read("/sys/devices/system/cpu/online")
    }

    pub(crate) fn read(path: impl AsRef<Path>) -> io::Result<Self> {
        fs::read_to_string(path)?.parse().map_err(io::Error::other)
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.0.iter().copied()
    }

    pub fn contains(&self, cpu: u32) -> bool {
        self.0.binary_search(&cpu).is_ok()
    }

    /// One thread of each physical core, then their siblings.
    pub fn physical_first(&self) -> Vec<u32> {
        self.ordered_by_siblings(|cpu| {
            let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
            Self::read(path).ok()
        })
    }

    fn ordered_by_siblings(&self, siblings: impl Fn(u32) -> Option<Self>) -> Vec<u32> {
        let mut cpus = self.0.to_vec();
        cpus.sort_by_cached_key(|&cpu| {
            let earlier = |other: &u32| *other < cpu && self.contains(*other);
            siblings(cpu).map_or(0, |threads| threads.iter().filter(earlier).count())
        });
        cpus
    }
}

impl FromIterator<u32> for CpuSet {
    fn from_iter<I: IntoIterator<Item = u32>>(cpus: I) -> Self {
        Self(BTreeSet::from_iter(cpus).into_iter().collect())
    }
}

impl FromStr for CpuSet {
    type Err = ParseCpuSetError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = |text: &str| text.trim().parse().ok().filter(|&cpu: &u32| cpu < MAX_CPUS);
        let mut cpus = BTreeSet::new();
        for part in text.split(',') {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            match (number(first), number(last)) {
                (Some(first), Some(last)) if first <= last => cpus.extend(first..=last),
                _ => return Err(ParseCpuSetError(text.to_owned())),
            }
        }
        Ok(Self(cpus.into_iter().collect()))
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, run) in self.0.chunk_by(|a, b| a + 1 == *b).enumerate() {
            let comma = if index == 0 { "" } else { "," };
            write!(f, "{comma}{}", run[0])?;
            if let [_, .., last] = run {
                write!(f, "-{last}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
