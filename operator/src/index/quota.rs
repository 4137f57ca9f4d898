//! Bounds what one namespace's Functions make every agent hold.
//!
//! Many Functions may name one large ConfigMap, so no quota on the API server would.

use std::collections::{BTreeMap, HashMap};

use corelane_model::{Protocol, Revision, format_bytes};

use super::{Index, Key, function::Latest};

const NAMESPACE_BYTES: usize = 64 << 20;
/// What a function costs, and each of its strings, besides their text.
const FUNCTION_BYTES: usize = 1024;
const STRING_BYTES: usize = 32;

#[derive(Default)]
pub(super) struct Quotas(HashMap<String, Quota>);

#[derive(Default)]
struct Quota {
    used: usize,
    /// What each function counts for: the larger of its stable and its latest revision.
    shares: HashMap<Key, usize>,
    /// Those that were refused, with what they would count for.
    refused: BTreeMap<Key, usize>,
}

impl Quota {
    fn fits(&self, key: &Key, bytes: usize) -> bool {
        let share = self.shares.get(key).copied().unwrap_or_default();
        bytes <= share || self.used - share + bytes <= NAMESPACE_BYTES
    }
}

impl Index {
    /// `None` if there is room for it.
    pub(super) fn over_quota(&mut self, key: &Key, revision: &Revision) -> Option<Latest> {
        self.count_share(key);
        let quota = self.quotas.0.entry(namespace(key).to_owned()).or_default();
        let bytes = size(revision);
        if quota.fits(key, bytes) {
            quota.refused.remove(key);
            return None;
        }
        quota.refused.insert(key.clone(), bytes);
        let limit = format_bytes(NAMESPACE_BYTES as u64);
        Some(Latest::Refused {
            reason: "ConfigTooLarge",
            message: format!(
                "a namespace's Functions may hold {limit} of arguments, variables, files and code \
                 in all"
            ),
        })
    }

    /// Follows a change to a function, or its deletion.
    pub(super) fn count_share(&mut self, key: &Key) {
        let function = self.functions.get(key);
        let revisions = function.into_iter().flat_map(|it| {
            [
                it.stable_revision(),
                it.latest_revision(),
                it.pinning_revision(),
            ]
        });
        let bytes = revisions.flatten().map(|it| size(it)).max();
        let quota = self.quotas.0.entry(namespace(key).to_owned()).or_default();
        let former = match bytes {
            Some(bytes) => quota.shares.insert(key.clone(), bytes),
            None => quota.shares.remove(key),
        };
        quota.used = quota.used - former.unwrap_or_default() + bytes.unwrap_or_default();
        if function.is_none() {
            quota.refused.remove(key);
        }
        if quota.shares.is_empty() && quota.refused.is_empty() {
            self.quotas.0.remove(namespace(key));
        } else if bytes < former {
            self.roomier.insert(namespace(key).to_owned());
        }
    }

    pub(super) fn use_freed_room(&mut self) {
        while let Some(namespace) = self.roomier.pop_first() {
            while let Some(quota) = self.quotas.0.get_mut(&namespace)
                && let Some((key, _)) = quota.refused.iter().find(|(key, it)| quota.fits(key, **it))
            {
                let key = key.clone();
                quota.refused.remove(&key);
                self.resolve(&key);
            }
        }
    }
}

pub(super) fn namespace(key: &str) -> &str {
    key.split_once('/').map_or(key, |(namespace, _)| namespace)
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
