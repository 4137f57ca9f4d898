//! Names for containers, leases and all else that one run makes in containerd.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use crate::cgroup;

#[derive(Clone)]
pub(crate) struct Ids {
    run: Arc<str>,
    next: Arc<AtomicU64>,
}

impl Ids {
    pub(crate) fn new() -> Self {
        Self {
            run: format!("{}-{:08x}", cgroup::PREFIX, rand::random::<u32>()).into(),
            next: Arc::new(AtomicU64::new(1)),
        }
    }

    /// Begins every id, and differs from run to run.
    pub(crate) fn run(&self) -> &str {
        &self.run
    }

    pub(crate) fn next(&self) -> String {
        format!("{}-{}", self.run, self.next.fetch_add(1, Ordering::Relaxed))
    }
}
