use containerd_client::services::v1::{self as api, snapshots::StatSnapshotRequest};
use tokio::runtime::Handle;
use tonic::{Code, Request};

use super::{Containerd, request, unless};
use crate::{Result, error::Context};

/// Keeps snapshots and blobs from containerd's garbage collector until dropped.
pub(crate) struct Lease {
    containerd: Containerd,
    id: String,
    runtime: Handle,
}

impl Lease {
    pub(crate) async fn create(containerd: &Containerd, id: String) -> Result<Self> {
        // Made first, so that a cancelled request is undone too.
        let lease = Self {
            containerd: containerd.clone(),
            id,
            runtime: Handle::current(),
        };
        lease.ensure().await?;
        Ok(lease)
    }

    /// Has containerd record it, unless it does already.
    pub(crate) async fn ensure(&self) -> Result<()> {
        let create = request(api::CreateRequest {
            id: self.id.clone(),
            labels: self.containerd.owner_labels(),
        });
        let created = self.containerd.client().leases().create(create).await;
        unless(Code::AlreadyExists, created)
            .map(drop)
            .context("create a lease")
    }

    /// A request whose products this lease will hold.
    pub(crate) fn request<T>(&self, message: T) -> Request<T> {
        let mut request = request(message);
        if let Ok(id) = self.id.parse() {
            request.metadata_mut().insert("containerd-lease", id);
        }
        request
    }

    /// Holds a snapshot and its ancestors, and says whether it exists.
    pub(crate) async fn hold_snapshot(&self, key: &str) -> Result<bool> {
        let client = self.containerd.client();
        let snapshotter = self.containerd.snapshotter.clone();
        let add = request(api::AddResourceRequest {
            id: self.id.clone(),
            resource: Some(api::Resource {
                id: key.to_owned(),
                r#type: format!("snapshots/{snapshotter}"),
            }),
        });
        let added = client.leases().add_resource(add).await;
        added.context("lease a snapshot")?;
        let stat = request(StatSnapshotRequest {
            snapshotter,
            key: key.to_owned(),
        });
        let found = unless(Code::NotFound, client.snapshots().stat(stat).await);
        Ok(found.context("look for a snapshot")?.is_some())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let (containerd, id) = (self.containerd.clone(), self.id.clone());
        // One that is missed here goes with the next sweep.
        self.runtime
            .spawn(async move { delete(&containerd, id).await });
    }
}

pub(crate) async fn delete_all(containerd: &Containerd) -> Result<()> {
    let list = request(api::ListRequest {
        filters: containerd.owner_filters(),
    });
    let listed = containerd.client().leases().list(list).await;
    for lease in listed.context("list leases")?.into_inner().leases {
        delete(containerd, lease.id).await?;
    }
    Ok(())
}

async fn delete(containerd: &Containerd, id: String) -> Result<()> {
    let delete = request(api::DeleteRequest { id, sync: false });
    let deleted = containerd.client().leases().delete(delete).await;
    unless(Code::NotFound, deleted)
        .map(drop)
        .context("delete a lease")
}
