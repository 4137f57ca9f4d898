//! One Function: what its spec asks for, what is known to work, and who is trying what.

use std::{collections::BTreeMap, sync::Arc};

use corelane_crds::{Declared, Invalid};
use corelane_model::{Failure, FunctionReport, NodePolicy, Revision};
use serde::{Deserialize, Serialize};

use super::{Key, messages::Deployment, tokens::Tokens};

pub(super) struct Function {
    pub(super) uid: String,
    pub(super) generation: Option<i64>,
    pub(super) declared: Result<Declared, Invalid>,
    pub(super) latest: Latest,
    /// The last revision that really started.
    pub(super) stable: Option<Pinned>,
    /// Whether `stable` has yet to be saved.
    pub(super) unsaved: bool,
    /// The nodes that were asked to start the latest revision.
    pub(super) provers: Vec<Key>,
    /// Whether it is in the queue for one more.
    pub(super) awaits_prover: bool,
    /// By node. One that has done nothing with the function is left out.
    pub(super) reports: BTreeMap<Key, FunctionReport>,
    pub(super) tokens: Tokens,
    /// The policies whose nodes take its calls from other nodes.
    pub(super) pools: Vec<Key>,
}

/// How far the spec has got on its way to being a revision.
pub(super) enum Latest {
    /// Its Secrets and ConfigMaps are being read.
    Loading,
    Refused {
        reason: &'static str,
        message: String,
    },
    Pinning {
        revision: Arc<Revision>,
        failures: u32,
        error: Option<String>,
    },
    Pinned(Pinned),
}

/// A revision that is the same code on every node. It is stored, so it may only gain defaults.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Pinned {
    /// Its id before it had a digest. While that stays, the tag is not looked up again.
    pub(super) unpinned_id: String,
    pub(super) revision: Arc<Revision>,
}

impl Function {
    pub(super) fn latest_revision(&self) -> Option<&Arc<Revision>> {
        match &self.latest {
            Latest::Pinned(pinned) => Some(&pinned.revision),
            _ => None,
        }
    }

    pub(super) fn pinning_revision(&self) -> Option<&Arc<Revision>> {
        match &self.latest {
            Latest::Pinning { revision, .. } => Some(revision),
            _ => None,
        }
    }

    pub(super) fn stable_revision(&self) -> Option<&Arc<Revision>> {
        self.stable.as_ref().map(|pinned| &pinned.revision)
    }

    /// By the latest spec, so that a revision that fails cannot keep a function open.
    pub(super) fn is_public(&self) -> bool {
        self.declared.as_ref().is_ok_and(Declared::is_public)
    }

    pub(super) fn is_stable(&self, id: &str) -> bool {
        self.stable_revision().is_some_and(|stable| stable.id == id)
    }

    /// Gives `revision` the digest that it had before, if it is the latest or the stable one.
    pub(super) fn pin_as_before(&self, revision: &Revision) -> Option<Pinned> {
        let latest = match &self.latest {
            Latest::Pinned(pinned) => Some(pinned),
            _ => None,
        };
        let known = self
            .stable
            .iter()
            .chain(latest)
            .find(|it| it.unpinned_id == revision.id)?;
        let revision = Revision {
            id: known.revision.id.clone(),
            image: known.revision.image.clone(),
            ..revision.clone()
        };
        let mut pinned = known.clone();
        if *pinned.revision != revision {
            pinned.revision = Arc::new(revision);
        }
        Some(pinned)
    }

    /// Makes the latest revision the stable one, if it has started or differs only in its limits.
    pub(super) fn promote(&mut self) {
        let Latest::Pinned(latest) = &self.latest else {
            return;
        };
        let id = &latest.revision.id;
        let started = || self.reports.values().any(|report| has_started(report, id));
        if self.stable.as_ref() != Some(latest) && (self.is_stable(id) || started()) {
            (self.stable, self.unsaved) = (Some(latest.clone()), true);
        }
    }

    pub(super) fn needs_proof(&self) -> bool {
        let unproven = |id| !self.is_stable(id) || self.fails_everywhere(id);
        self.latest_revision()
            .is_some_and(|latest| unproven(&latest.id))
    }

    /// Whether it fails on some node, and works on none.
    pub(super) fn fails_everywhere(&self, id: &str) -> bool {
        let works = |report: &FunctionReport| {
            has_started(report, id) && (report.warm_sandboxes > 0 || failure(report, id).is_none())
        };
        self.failures(id).next().is_some() && !self.reports.values().any(works)
    }

    pub(super) fn failures(&self, id: &str) -> impl Iterator<Item = (&Key, &Failure)> {
        let reports = self.reports.iter();
        reports.filter_map(move |(node, report)| Some((node, failure(report, id)?)))
    }

    pub(super) fn latest_fails_on(&self, node: &str) -> bool {
        let found = self.reports.get(node).zip(self.latest_revision());
        found.is_some_and(|(report, latest)| failure(report, &latest.id).is_some())
    }

    /// With no revision at hand, a node that may serve it goes on with whatever it has.
    pub(super) fn is_served(&self, policy: &NodePolicy) -> bool {
        let revisions = [self.stable_revision(), self.latest_revision()];
        match (revisions, &self.declared) {
            ([None, None], Ok(declared)) => policy.serves_namespace(declared.namespace()),
            ([None, None], Err(_)) => true,
            _ => revisions.into_iter().flatten().any(|it| policy.admits(it)),
        }
    }

    /// A node gets no revision that its policy refuses, and so none of that one's Secrets.
    pub(super) fn deployment_for(&self, node: &Key, policy: &NodePolicy) -> Option<Deployment> {
        let stable = self.stable_revision().filter(|it| policy.admits(it));
        let latest = self.latest_revision().filter(|it| policy.admits(it));
        let proves = self.provers.contains(node);
        let has_started = self.reports.get(node).is_some_and(|report| report.started);
        let runs_something = has_started && self.stable.is_none();
        // With nothing to lose, a node takes calls before the proof is in.
        let unproven = latest.filter(|_| !proves && !runs_something);
        self.is_served(policy).then(|| Deployment {
            uid: self.uid.clone(),
            public: self.is_public(),
            stable: stable.or(unproven).cloned(),
            candidate: latest.filter(|_| proves).cloned(),
            tokens: self
                .tokens
                .of(stable.into_iter().chain(latest).map(|it| &**it)),
            tokens_coming: self.tokens.are_coming(),
            pools: Vec::new(),
        })
    }

    /// All that a node needs to pass its calls to another pool.
    pub(super) fn route(&self) -> Option<Deployment> {
        (!self.pools.is_empty()).then(|| Deployment {
            public: self.is_public(),
            pools: self.pools.clone(),
            ..Deployment::default()
        })
    }
}

fn has_started(report: &FunctionReport, id: &str) -> bool {
    report.started && report.serving.as_deref() == Some(id)
}

fn failure<'a>(report: &'a FunctionReport, id: &str) -> Option<&'a Failure> {
    report
        .failure
        .as_ref()
        .filter(|failure| failure.revision == id)
}
