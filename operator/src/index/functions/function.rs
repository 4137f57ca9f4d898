//! One Function: what its spec asks for, what is known to work, and what nodes say of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use corelane_crds::{Declared, Invalid, SourceRef};
use corelane_model::{Failure, FunctionReport, NodePolicy, Revision};
use kube::api::DynamicObject;

use crate::index::{key::Key, messages::Pinned};

pub(crate) struct Function {
    uid: String,
    generation: Option<i64>,
    declared: Result<Declared, Invalid>,
    latest: Latest,
    /// The last revision that really started.
    stable: Option<Pinned>,
    /// Whether `stable` has yet to be saved.
    is_unsaved: bool,
    /// By node. One that has done nothing with the function is left out.
    reports: BTreeMap<Key, FunctionReport>,
}

/// How far the spec has got on its way to being a revision.
pub(crate) enum Latest {
    /// Its Secrets and ConfigMaps are being read.
    Loading,
    Refused {
        reason: Refusal,
        message: String,
    },
    Pinning {
        revision: Arc<Revision>,
        failures: u32,
        error: Option<String>,
    },
    Pinned(Pinned),
}

#[derive(Clone, Copy)]
pub(crate) enum Refusal {
    InvalidSpec,
    InvalidReference,
    ConfigTooLarge,
}

/// What one update did.
#[derive(Default)]
pub(crate) struct Diff {
    /// Whether agents that are not trying it must hear of it too.
    pub(crate) concerns_all: bool,
    pub(crate) latest: LatestChange,
    /// Whether a digest that was being looked up is known, or is not needed.
    pub(crate) ends_lookup: bool,
    /// The id of a revision that has come to need a digest.
    pub(crate) begins_lookup: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum LatestChange {
    #[default]
    None,
    /// Only fields that are no part of its id.
    Limits,
    Replaced,
}

impl Diff {
    pub(super) fn for_all() -> Self {
        Self {
            concerns_all: true,
            ..Self::default()
        }
    }
}

impl Function {
    pub(crate) fn uid(&self) -> &str {
        &self.uid
    }

    pub(crate) fn generation(&self) -> Option<i64> {
        self.generation
    }

    /// By the latest spec, so that a revision that fails cannot keep a function open.
    pub(crate) fn is_public(&self) -> bool {
        self.declared.as_ref().is_ok_and(Declared::is_public)
    }

    pub(crate) fn progress(&self) -> &Latest {
        &self.latest
    }

    pub(crate) fn latest(&self) -> Option<&Arc<Revision>> {
        match &self.latest {
            Latest::Pinned(pinned) => Some(&pinned.revision),
            _ => None,
        }
    }

    /// The latest revision, while it waits for its digest.
    pub(crate) fn pinning(&self) -> Option<&Arc<Revision>> {
        match &self.latest {
            Latest::Pinning { revision, .. } => Some(revision),
            _ => None,
        }
    }

    pub(crate) fn stable(&self) -> Option<&Arc<Revision>> {
        self.stable.as_ref().map(|pinned| &pinned.revision)
    }

    /// Those that agents may get: the stable one, and then the latest.
    pub(crate) fn revisions(&self) -> impl Iterator<Item = &Revision> {
        let revisions = self.stable().into_iter().chain(self.latest());
        revisions.map(Arc::as_ref)
    }

    pub(crate) fn unsaved(&self) -> Option<&Pinned> {
        self.stable.as_ref().filter(|_| self.is_unsaved)
    }

    pub(crate) fn is_stable(&self, id: &str) -> bool {
        self.stable().is_some_and(|stable| stable.id == id)
    }

    /// With no revision at hand, a node that may serve it goes on with whatever it has.
    pub(crate) fn is_served_under(&self, policy: &NodePolicy) -> bool {
        match (self.revisions().next(), &self.declared) {
            (None, Ok(declared)) => policy.serves_namespace(declared.namespace()),
            (None, Err(_)) => true,
            (Some(_), _) => self.revisions().any(|it| policy.admits(it)),
        }
    }

    pub(crate) fn report_of(&self, node: &str) -> Option<&FunctionReport> {
        self.reports.get(node)
    }

    pub(crate) fn reports(&self) -> impl Iterator<Item = &FunctionReport> {
        self.reports.values()
    }

    /// Of the revision with this id, on the first node by name.
    pub(crate) fn first_failure(&self, id: &str) -> Option<(&Key, &Failure)> {
        let mut reports = self.reports.iter();
        reports.find_map(|(node, report)| Some((node, failure(report, id)?)))
    }

    /// Whether it fails on some node, and works on none.
    pub(crate) fn fails_everywhere(&self, id: &str) -> bool {
        let works = |report: &FunctionReport| {
            has_started(report, id) && (report.warm_sandboxes > 0 || failure(report, id).is_none())
        };
        self.first_failure(id).is_some() && !self.reports().any(works)
    }

    pub(crate) fn latest_fails_on(&self, node: &str) -> bool {
        let found = self.report_of(node).zip(self.latest());
        found.is_some_and(|(report, latest)| failure(report, &latest.id).is_some())
    }
}

/// Only [`super::Functions`] changes one.
impl Function {
    pub(super) fn new(uid: String, object: &DynamicObject, saved: Option<Pinned>) -> Self {
        Self {
            uid,
            generation: object.metadata.generation,
            declared: declare(object),
            latest: Latest::Loading,
            stable: saved,
            is_unsaved: false,
            reports: BTreeMap::new(),
        }
    }

    /// Says whether it differs.
    pub(super) fn set_spec(&mut self, object: &DynamicObject) -> bool {
        let (generation, declared) = (object.metadata.generation, declare(object));
        let differs = (self.generation, &self.declared) != (generation, &declared);
        (self.generation, self.declared) = (generation, declared);
        differs
    }

    pub(super) fn declared(&self) -> Result<&Declared, &Invalid> {
        self.declared.as_ref()
    }

    pub(super) fn references(&self) -> BTreeSet<SourceRef> {
        (self.declared().map(Declared::references)).unwrap_or_default()
    }

    pub(super) fn held_revisions(&self) -> impl Iterator<Item = &Revision> {
        self.revisions().chain(self.pinning().map(Arc::as_ref))
    }

    /// Makes a change, promotes the latest revision if that is due, and tells what came of it.
    pub(super) fn update(&mut self, change: impl FnOnce(&mut Self)) -> Diff {
        let id = |revision: Option<&Arc<Revision>>| revision.map(|it| it.id.clone());
        let (stable, latest) = (self.stable.clone(), self.latest().cloned());
        let was_pinning = id(self.pinning());
        change(self);
        self.promote();
        let latest = match latest.as_ref() {
            former if former == self.latest() => LatestChange::None,
            former if id(former) == id(self.latest()) => LatestChange::Limits,
            _ => LatestChange::Replaced,
        };
        let pinning = id(self.pinning());
        Diff {
            concerns_all: self.stable != stable
                || (stable.is_none() && latest != LatestChange::None),
            latest,
            ends_lookup: was_pinning.is_some() && was_pinning != pinning,
            begins_lookup: pinning.filter(|it| Some(it) != was_pinning.as_ref()),
        }
    }

    /// A revision keeps the digest that it has, or the lookup that is under way for it.
    pub(super) fn next_step(&self, revision: Revision) -> Latest {
        if let Some(pinned) = self.pin_as_before(&revision) {
            return Latest::Pinned(pinned);
        }
        let (failures, error) = match &self.latest {
            Latest::Pinning {
                revision: former,
                failures,
                error,
            } if former.id == revision.id => (*failures, error.clone()),
            _ => (0, None),
        };
        Latest::Pinning {
            revision: Arc::new(revision),
            failures,
            error,
        }
    }

    pub(super) fn set_latest(&mut self, latest: Latest) {
        self.latest = latest;
    }

    /// With no digest, the image is used as it is written.
    pub(super) fn pin(&mut self, id: &str, digest: Option<String>) {
        if let Some(revision) = self.pinning().filter(|it| it.id == id) {
            let pin = |digest: String| Arc::new(Revision::clone(revision).pinned(&digest));
            self.latest = Latest::Pinned(Pinned {
                unpinned_id: id.into(),
                revision: digest.map_or_else(|| revision.clone(), pin),
            });
        }
    }

    /// Gives the number of failures so far, if the revision still needs its digest.
    pub(super) fn fail_to_pin(&mut self, id: &str, cause: String) -> Option<u32> {
        match &mut self.latest {
            Latest::Pinning {
                revision,
                failures,
                error,
            } if revision.id == id => {
                (*failures, *error) = (*failures + 1, Some(cause));
                Some(*failures)
            }
            _ => None,
        }
    }

    pub(super) fn set_report(&mut self, node: &Key, report: Option<FunctionReport>) {
        match report.filter(FunctionReport::is_active) {
            Some(report) => self.reports.insert(node.clone(), report),
            None => self.reports.remove(node),
        };
    }

    pub(super) fn drop_unserved_reports<'a>(
        &mut self,
        policy_of: impl Fn(&Key) -> Option<&'a NodePolicy>,
    ) {
        let mut reports = std::mem::take(&mut self.reports);
        reports.retain(|node, _| policy_of(node).is_none_or(|it| self.is_served_under(it)));
        self.reports = reports;
    }

    pub(super) fn note_saved(&mut self, revision: &Pinned) {
        self.is_unsaved &= self.stable.as_ref() != Some(revision);
    }

    /// Gives `revision` the digest that it had before, if it is the latest or the stable one.
    fn pin_as_before(&self, revision: &Revision) -> Option<Pinned> {
        let latest = match &self.latest {
            Latest::Pinned(pinned) => Some(pinned),
            _ => None,
        };
        let known = (self.stable.iter().chain(latest)).find(|it| it.unpinned_id == revision.id)?;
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
    fn promote(&mut self) {
        let Latest::Pinned(latest) = &self.latest else {
            return;
        };
        let id = &latest.revision.id;
        let started = || self.reports().any(|report| has_started(report, id));
        if self.stable.as_ref() != Some(latest) && (self.is_stable(id) || started()) {
            (self.stable, self.is_unsaved) = (Some(latest.clone()), true);
        }
    }
}

fn declare(object: &DynamicObject) -> Result<Declared, Invalid> {
    let declared = Declared::parse(&object.metadata, &object.data["spec"])?;
    // The schema refuses it too, but reading a node's disk must not hang on that alone.
    match declared.oci_layout() {
        Some(_) => Err(Invalid::new(
            "spec.image",
            "oci:PATH works only in corelane serve",
        )),
        None => Ok(declared),
    }
}

fn has_started(report: &FunctionReport, id: &str) -> bool {
    report.started && report.serving.as_deref() == Some(id)
}

fn failure<'a>(report: &'a FunctionReport, id: &str) -> Option<&'a Failure> {
    (report.failure.as_ref()).filter(|failure| failure.revision == id)
}
