//! The file that tells a node's next agent what to warm, and what this one has learned.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use corelane_scheduler::Estimates;
use parking_lot::Mutex;
use serde_json::{Value, json};

const MAX_FILE_BYTES: u64 = 64 << 20;

/// By `namespace/name`.
pub(crate) type WarmState = BTreeMap<String, WarmFunction>;

#[derive(Debug, PartialEq)]
pub(crate) struct WarmFunction {
    pub(crate) warm_sandboxes: usize,
    pub(crate) estimates: Option<Estimates>,
}

/// The lock keeps an earlier save from overtaking a later one.
#[derive(Clone)]
pub(crate) struct WarmStateFile(Arc<Mutex<PathBuf>>);

impl WarmStateFile {
    pub(crate) fn new(state_dir: &Path) -> Self {
        Self(Arc::new(Mutex::new(state_dir.join("succession.json"))))
    }

    /// Whatever is wrong with the file, the node starts.
    pub(crate) fn load(&self) -> WarmState {
        let state = self.read().and_then(|bytes| Ok(parse(&bytes)?));
        state.unwrap_or_else(|error| {
            if error.kind() != io::ErrorKind::NotFound {
                let path = self.0.lock();
                tracing::warn!("starting cold: cannot read {}: {error}", path.display());
            }
            WarmState::new()
        })
    }

    /// Whether 0.1.0 wrote it, which alone gave no format.
    pub(crate) fn is_from_first_release(&self) -> bool {
        let file = self
            .read()
            .ok()
            .and_then(|it| serde_json::from_slice(&it).ok());
        file.is_some_and(|file: Value| file["format"].is_null())
    }

    fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let file = File::open(&*self.0.lock())?;
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Leaves the file as it is if `read` gives nothing.
    pub(crate) async fn save(&self, read: impl FnOnce() -> Option<WarmState> + Send + 'static) {
        let path = self.0.clone();
        let saving = tokio::task::spawn_blocking(move || {
            let path = path.lock();
            let Some(state) = read() else { return };
            let draft = path.with_extension("draft");
            let written = fs::write(&draft, print(&state));
            if let Err(error) = written.and_then(|()| fs::rename(&draft, &*path)) {
                tracing::warn!("cannot write {}: {error}", path.display());
            }
        });
        let _ = saving.await;
    }
}

fn print(state: &WarmState) -> String {
    let entry =
        |it: &WarmFunction| json!({"warmSandboxes": it.warm_sandboxes, "estimates": it.estimates});
    let functions: BTreeMap<_, _> = state.iter().map(|(key, it)| (key, entry(it))).collect();
    json!({"format": 2, "functions": functions}).to_string()
}

/// Takes each part that it understands, so another release may add to the file or change it.
fn parse(bytes: &[u8]) -> serde_json::Result<WarmState> {
    let file: Value = serde_json::from_slice(bytes)?;
    let function = |entry: &Value| WarmFunction {
        warm_sandboxes: entry["warmSandboxes"].as_u64().unwrap_or(0) as usize,
        estimates: serde_json::from_value(entry["estimates"].clone()).unwrap_or_default(),
    };
    let functions = file["functions"].as_object().into_iter().flatten();
    Ok(functions
        .map(|(key, entry)| (key.clone(), function(entry)))
        .collect())
}

#[cfg(test)]
mod tests;

#[cfg(test)]
mod fuzz;
