//! Takes the names off the images that we pull, and leaves their layers to our leases.
//!
//! The CRI has no way to pull an image without naming it. To the kubelet, one that it did not pull
//! itself is preloaded, and any Pod may run it with no credentials.

use std::{collections::HashMap, time::Duration};

use containerd_client::services::v1 as api;
use prost_types::{FieldMask, Timestamp};
use tokio::{runtime::Handle, sync::Mutex};
use tonic::Code;

use super::cri::{self, by_digest};
use crate::{
    Result,
    containerd::{Containerd, lease, request, unless},
    error::Context,
    shutdown::Shutdown,
};

const NAME_LABEL: &str = "corelane.dev/pulling";
const FORMER_LABEL: &str = "corelane.dev/former-digest";
const PINNED_LABEL: &str = "io.cri-containerd.pinned";
/// Also lets containerd finish the step in which a pull was cancelled.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// Held while names are judged, since a pull's claim also counts for other pulls of its image.
static REMOVING: Mutex<()> = Mutex::const_new(());

/// The names that one pull makes.
struct Claim {
    name: String,
    /// By containerd's clock. What is older is somebody else's.
    since: (i64, i32),
    /// What the name stood for before, if anything.
    former: Option<String>,
}

impl Claim {
    fn of(lease: &api::Lease) -> Option<Self> {
        Some(Self {
            name: lease.labels.get(NAME_LABEL)?.clone(),
            since: instant(lease.created_at),
            former: lease.labels.get(FORMER_LABEL).cloned(),
        })
    }

    fn made(&self, record: &api::Image) -> bool {
        let is_companion = record.name.starts_with("sha256:")
            || record.name.starts_with(&by_digest(&self.name, ""));
        (record.name == self.name || is_companion) && instant(record.created_at) >= self.since
    }

    /// The digest from which the pull moved another's tag.
    fn moved(&self, record: &api::Image) -> Option<&str> {
        let former = self.former.as_deref().filter(|it| *it != digest(record));
        former.filter(|_| record.name == self.name && !self.made(record))
    }
}

/// A pull under way. A lease records it, so that the next run can finish what a killed one began.
pub(super) struct Pull<'a> {
    containerd: &'a Containerd,
    shutdown: &'a Shutdown,
    name: String,
    /// `None` once it is finished.
    lease: Option<String>,
    /// The image's id, once it is known.
    pub(super) id: Option<String>,
    runtime: Handle,
}

impl<'a> Pull<'a> {
    pub(super) async fn begin(
        containerd: &'a Containerd,
        shutdown: &'a Shutdown,
        lease: String,
        name: &str,
    ) -> Result<Self> {
        let mut labels = HashMap::from([(NAME_LABEL.to_owned(), name.to_owned())]);
        if let Some(former) = record(containerd, name).await? {
            labels.insert(FORMER_LABEL.to_owned(), digest(&former).to_owned());
        }
        // Made first, so that a cancelled request is undone too.
        let pull = Self {
            containerd,
            shutdown,
            name: name.to_owned(),
            lease: Some(lease.clone()),
            id: None,
            runtime: Handle::current(),
        };
        lease::record(containerd, lease, labels).await?;
        Ok(pull)
    }

    pub(super) async fn finish(mut self) -> Result<()> {
        if let Some(lease) = &self.lease {
            finish(self.containerd, lease, &self.name, &self.id).await?;
        }
        self.lease = None;
        Ok(())
    }
}

impl Drop for Pull<'_> {
    fn drop(&mut self) {
        let Some(lease) = self.lease.take() else {
            return;
        };
        let (containerd, stopping) = (self.containerd.clone(), self.shutdown.signal().clone());
        let (name, id) = (self.name.clone(), self.id.take());
        let finishing = async move {
            loop {
                tokio::time::sleep(RETRY_INTERVAL).await;
                let finished = finish(&containerd, &lease, &name, &id).await;
                if finished.is_ok() || stopping.is_cancelled() {
                    return;
                }
            }
        };
        self.shutdown.tasks().spawn_on(finishing, &self.runtime);
    }
}

/// Finishes the pulls that an earlier run left.
pub(crate) async fn finish_all(containerd: &Containerd) -> Result<()> {
    for lease in lease::labelled(containerd, NAME_LABEL).await? {
        if let Some(claim) = Claim::of(&lease) {
            finish(containerd, &lease.id, &claim.name, &None).await?;
        }
    }
    Ok(())
}

async fn finish(
    containerd: &Containerd,
    lease: &str,
    name: &str,
    id: &Option<String>,
) -> Result<()> {
    let _removing = REMOVING.lock().await;
    if let Some(image) = Named::find(containerd, id.as_deref().unwrap_or(name)).await? {
        // After the names, so that each that we made has its claim among these.
        let leases = lease::labelled(containerd, NAME_LABEL).await?;
        let claims: Vec<_> = leases.iter().filter_map(Claim::of).collect();
        image.remove(containerd, name, &claims).await?;
    }
    lease::delete(containerd, lease.to_owned()).await
}

/// Removes the images with exactly these names, unless somebody else has them too.
pub(crate) async fn remove_unmarked(containerd: &Containerd, references: &[String]) -> Result<()> {
    let _removing = REMOVING.lock().await;
    let claim = |reference: &String| Claim {
        name: cri::name(reference),
        since: (0, 0),
        former: None,
    };
    let claims: Vec<_> = references.iter().map(claim).collect();
    let mut records = records(containerd, Vec::new()).await?;
    let is_named = |it: &api::Image| claims.iter().any(|by| by.name == it.name);
    records.retain(is_named);
    for record in records {
        let is_anothers = |it: &api::Image| {
            let is_companion = it.name.starts_with("sha256:")
                || it.name == by_digest(&record.name, digest(&record));
            it.labels.contains_key(PINNED_LABEL) || !(is_named(it) || is_companion)
        };
        if let Some(image) = Named::find(containerd, &record.name).await?
            && !image.records.iter().any(is_anothers)
        {
            let layers = image.snapshot.clone();
            lease::linger(containerd, layers.map(|it| lease::snapshot(containerd, it))).await?;
            image.remove(containerd, &record.name, &claims).await?;
        }
    }
    Ok(())
}

/// One image, as the CRI sees it.
struct Named {
    snapshot: Option<String>,
    /// Its id first, then its digests, then its tags.
    records: Vec<api::Image>,
}

impl Named {
    async fn find(containerd: &Containerd, name: &str) -> Result<Option<Self>> {
        let Some((image, config)) = cri::status(containerd, name).await? else {
            return Ok(None);
        };
        let mut records = Vec::new();
        for name in [vec![image.id], image.repo_digests, image.repo_tags].concat() {
            records.extend(record(containerd, &name).await?);
        }
        let snapshot = config.ok().and_then(|it| it.chain_ids().pop());
        Ok(Some(Self { snapshot, records }))
    }

    /// Undoes the pull of `name`, unless the kubelet or somebody else has the image too.
    async fn remove(mut self, containerd: &Containerd, name: &str, claims: &[Claim]) -> Result<()> {
        let is_ours = |it| (claims.iter()).any(|by| by.made(it) || by.moved(it).is_some());
        if !self.records.iter().all(is_ours) || self.has_container(containerd).await? {
            return Ok(());
        }
        let digests = by_digest(name, "");
        self.records.retain(|it| {
            it.name == name || it.name.starts_with(&digests) || it.name.starts_with("sha256:")
        });
        // The next run would find the others by this one.
        self.records.sort_by_key(|it| it.name == name);
        for record in self.records {
            let former = claims.iter().find_map(|claim| claim.moved(&record));
            restore(containerd, record.name.clone(), former).await?;
        }
        Ok(())
    }

    async fn has_container(&self, containerd: &Containerd) -> Result<bool> {
        let names = self.records.iter();
        let filters = names.map(|it| format!("image=={:?}", it.name)).collect();
        let list = request(api::ListContainersRequest { filters });
        let listed = containerd.client().containers().list(list).await;
        let listed = listed.context("look for an image's containers")?;
        Ok(!listed.get_ref().containers.is_empty())
    }
}

/// Points a name back at its `former` digest, or removes it.
async fn restore(containerd: &Containerd, name: String, former: Option<&str>) -> Result<()> {
    let mut target = None;
    if let Some(former) = former {
        let others = records(containerd, vec![format!("target.digest=={former:?}")]).await?;
        target = others.into_iter().find_map(|it| it.target);
    }
    let (action, mut images) = (format!("remove {name}"), containerd.client().images());
    let done = if target.is_some() {
        let paths = vec!["target".to_owned()];
        let update = request(api::UpdateImageRequest {
            image: Some(api::Image {
                name,
                target,
                ..Default::default()
            }),
            update_mask: Some(FieldMask { paths }),
            ..Default::default()
        });
        images.update(update).await.map(drop)
    } else {
        let delete = request(api::DeleteImageRequest {
            name,
            ..Default::default()
        });
        images.delete(delete).await.map(drop)
    };
    unless(Code::NotFound, done).map(drop).context(action)
}

pub(super) async fn record(containerd: &Containerd, name: &str) -> Result<Option<api::Image>> {
    let name = name.to_owned();
    let get = request(api::GetImageRequest { name });
    let found = unless(Code::NotFound, containerd.client().images().get(get).await);
    Ok((found.context("look for an image")?).and_then(|it| it.into_inner().image))
}

async fn records(containerd: &Containerd, filters: Vec<String>) -> Result<Vec<api::Image>> {
    let list = request(api::ListImagesRequest { filters });
    let listed = containerd.client().images().list(list).await;
    Ok(listed.context("list images")?.into_inner().images)
}

pub(super) fn digest(record: &api::Image) -> &str {
    record.target.as_ref().map_or("", |target| &target.digest)
}

fn instant(time: Option<Timestamp>) -> (i64, i32) {
    time.map(|it| (it.seconds, it.nanos)).unwrap_or_default()
}
