//! What the unit tests share.

use std::sync::Arc;

use crate::{CpuSet, Spec};

pub(crate) fn spec() -> Spec {
    Spec {
        allow_root: false,
        runtime: None,
        name: "default/test".to_owned(),
        command: Vec::new(),
        args: Vec::new(),
        env: Default::default(),
        mounts: Vec::new(),
        memory: 64 << 20,
        cpus: CpuSet::single(0),
        listen: Vec::new(),
        log: Arc::new(|_, _| ()),
    }
}

pub(crate) fn strings(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.to_owned()).collect()
}
