//! Remembers a bounded number of decisions, and shares the room fairly.

use std::{
    cmp::Reverse,
    collections::{HashMap, VecDeque},
    hash::Hash,
    sync::Arc,
};

use k8s_openapi::api::authentication::v1::UserInfo;
use parking_lot::Mutex;
use ring::digest::{Context, SHA256};
use tokio::sync::watch;

use super::{
    progress::Progress,
    rate_limit::{Buckets, RateLimit},
    tenant,
};

pub(super) const CAPACITY: usize = 32_768;
/// Making room reads everything, so it makes a good deal at once.
const KEPT: usize = CAPACITY / 8 * 7;

/// A digest, so that no token stays in memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key([u8; 32]);

impl Key {
    pub(super) fn of(parts: &[&[u8]]) -> Self {
        let mut digest = Context::new(&SHA256);
        for part in parts {
            digest.update(&part.len().to_le_bytes());
            digest.update(part);
        }
        let mut key = [0; 32];
        key.copy_from_slice(digest.finish().as_ref());
        Self(key)
    }
}

impl AsRef<[u8]> for Key {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// The holder of one token or certificate.
pub(super) struct Caller {
    pub(super) key: Key,
    pub(super) name: String,
    /// In Unix seconds.
    pub(super) expires: u64,
    /// As of its last review.
    pub(super) user: Mutex<UserInfo>,
    pub(super) rate_limit: RateLimit,
}

impl Caller {
    pub(super) fn has_expired(&self) -> bool {
        self.expires <= jsonwebtoken::get_current_timestamp()
    }
}

/// What a slot decides. A caller's rights are of no use without its identity.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Identity,
    Right,
}

pub(super) struct Slot {
    pub(super) caller: Arc<Caller>,
    kind: Kind,
    pub(super) progress: watch::Sender<Progress>,
}

#[derive(Default)]
pub(super) struct Cache {
    slots: HashMap<Key, Arc<Slot>>,
    pub(super) buckets: Buckets,
}

type Entry = (Key, Arc<Slot>);

impl Cache {
    pub(super) fn get(&self, key: &Key) -> Option<Arc<Slot>> {
        self.slots.get(key).cloned()
    }

    /// Gives the slot that is there already, if another was quicker.
    pub(super) fn add(&mut self, key: Key, caller: Arc<Caller>, kind: Kind) -> Arc<Slot> {
        if self.slots.len() >= CAPACITY {
            self.make_room();
        }
        let slot = self.slots.entry(key).or_insert_with(|| {
            Arc::new(Slot {
                caller,
                kind,
                progress: watch::Sender::default(),
            })
        });
        slot.clone()
    }

    /// Tenants take turns to keep a slot, as do their accounts, and those accounts' tokens.
    fn make_room(&mut self) {
        let live = self.slots.drain();
        let mut entries: Vec<_> = live.filter(|(_, it)| !it.caller.has_expired()).collect();
        entries.sort_by_cached_key(|(_, slot)| {
            (slot.kind, Reverse(slot.progress.borrow().granted_at()))
        });
        let of_account = |entries| take_turns(entries, |caller| caller.key, |entries| entries);
        let of_tenant = |entries| take_turns(entries, |caller| caller.name.clone(), of_account);
        let ranked = take_turns(entries, |it| tenant(&it.name).to_owned(), of_tenant);
        self.slots.extend(ranked.into_iter().take(KEPT));
    }
}

/// Groups the entries, ranks each group, and then takes one from each in turn.
fn take_turns<K: Hash + Eq>(
    entries: Vec<Entry>,
    group: impl Fn(&Caller) -> K,
    rank: impl Fn(Vec<Entry>) -> Vec<Entry>,
) -> Vec<Entry> {
    let mut ranked = Vec::with_capacity(entries.len());
    let (mut indices, mut groups) = (HashMap::new(), Vec::new());
    for entry in entries {
        let index = *indices
            .entry(group(&entry.1.caller))
            .or_insert(groups.len());
        groups.resize_with(indices.len(), Vec::new);
        groups[index].push(entry);
    }
    let mut waiting: VecDeque<_> = (groups.into_iter().map(rank).map(Vec::into_iter)).collect();
    while let Some(mut group) = waiting.pop_front() {
        if let Some(entry) = group.next() {
            ranked.push(entry);
            waiting.push_back(group);
        }
    }
    ranked
}
