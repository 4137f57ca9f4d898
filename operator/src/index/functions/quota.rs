//! Bounds what one namespace's Functions make every agent hold.
//!
//! Many Functions may name one large ConfigMap, so no quota on the API server would.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use corelane_model::{Protocol, Revision, format_bytes};

use crate::index::key::{Key, namespace};

const NAMESPACE_BYTES: usize = 64 << 20;
/// What a function costs, and each of its strings, besides their text.
const FUNCTION_BYTES: usize = 1024;
const STRING_BYTES: usize = 32;

#[derive(Default)]
pub(super) struct Quotas {
    by_namespace: HashMap<String, Quota>,
    /// Namespaces that have come to use less.
    freed: BTreeSet<String>,
}

#[derive(Default)]
struct Quota {
    used: usize,
    /// What each function counts for: the size of its largest revision.
    sizes: HashMap<Key, usize>,
    /// Those that were refused, with what they would count for.
    refused: BTreeMap<Key, usize>,
}

impl Quotas {
    /// One that is refused comes out of [`Self::poll_fitting`] once there is room.
    pub(super) fn admit(&mut self, key: &Key, revision: &Revision) -> Result<(), String> {
        let (quota, bytes) = (self.of(key), size(revision));
        if quota.fits(key, bytes) {
            quota.refused.remove(key);
            return Ok(());
        }
        quota.refused.insert(key.clone(), bytes);
        let limit = format_bytes(NAMESPACE_BYTES as u64);
        Err(format!(
            "a namespace's Functions may hold {limit} of arguments, variables, files and code in all"
        ))
    }

    /// Sets which revisions a function holds.
    pub(super) fn count<'a>(&mut self, key: &Key, revisions: impl Iterator<Item = &'a Revision>) {
        let (quota, bytes) = (self.of(key), revisions.map(size).max());
        let former = match bytes {
            Some(bytes) => quota.sizes.insert(key.clone(), bytes),
            None => quota.sizes.remove(key),
        };
        quota.used = quota.used - former.unwrap_or_default() + bytes.unwrap_or_default();
        if quota.sizes.is_empty() && quota.refused.is_empty() {
            self.by_namespace.remove(namespace(key));
        } else if bytes < former {
            self.freed.insert(namespace(key).to_owned());
        }
    }

    pub(super) fn remove(&mut self, key: &Key) {
        self.of(key).refused.remove(key);
        self.count(key, std::iter::empty());
    }

    /// A function that was refused, and would fit.
    pub(super) fn poll_fitting(&mut self) -> Option<Key> {
        loop {
            if let Some(quota) = self.by_namespace.get_mut(self.freed.first()?)
                && let Some((key, _)) = quota.refused.iter().find(|(key, it)| quota.fits(key, **it))
            {
                let key = key.clone();
                quota.refused.remove(&key);
                return Some(key);
            }
            self.freed.pop_first();
        }
    }

    fn of(&mut self, key: &Key) -> &mut Quota {
        let entry = self.by_namespace.entry(namespace(key).to_owned());
        entry.or_default()
    }
}

impl Quota {
    fn fits(&self, key: &Key, bytes: usize) -> bool {
        let held = self.sizes.get(key).copied().unwrap_or_default();
        bytes <= held || self.used - held + bytes <= NAMESPACE_BYTES
    }
}

fn size(revision: &Revision) -> usize {
    let variables = revision.env.iter().flat_map(|(name, value)| [name, value]);
    let strings = (revision.command.iter().chain(&revision.args))
        .chain(variables.chain(&revision.secret_values))
        .chain(
            revision
                .auth
                .iter()
                .flat_map(|it| [&it.username, &it.password]),
        );
    let files = revision.mounts.iter().flat_map(|mount| &mount.files);
    let files = files.map(|(name, content)| name.len() + content.len());
    let code = match &revision.protocol {
        Protocol::OpenWhisk(action) => action.main.len() + action.code.len(),
        Protocol::Http | Protocol::Lambda => 0,
    };
    let lengths = strings.map(String::len).chain(files);
    FUNCTION_BYTES + code + lengths.map(|it| it + STRING_BYTES).sum::<usize>()
}
