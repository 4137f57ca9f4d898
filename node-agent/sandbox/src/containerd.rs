//! The connection to containerd.

pub(crate) mod containers;
pub(crate) mod lease;
pub(crate) mod private;
mod shims;

use std::{
    collections::HashMap,
    error::Error as _,
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use containerd_client::{Client, services::v1::snapshots, types};
use hyper_util::rt::TokioIo;
use k8s_cri::v1::{ImageFsInfoRequest, image_service_client::ImageServiceClient};
use tokio::{net::UnixStream, time::timeout};
use tonic::{
    Code, Request, Response, Status,
    metadata::MetadataValue,
    transport::{Channel, Endpoint},
};

use crate::{Error, Result, error::Context};

/// Where the CRI keeps images.
const NAMESPACE: &str = "k8s.io";
const OWNER_LABEL: &str = "corelane.dev/owner";
/// How long containerd may take to start, or to come back.
const PATIENCE: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// How many of containerd's restarts one piece of work survives.
const MAX_RESTARTS: usize = 3;
/// A healthy containerd starts a sandbox sooner than this, so it is seldom asked.
const PING_INTERVAL: Duration = Duration::from_millis(500);
const PING_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Containerd {
    channel: Channel,
    pub(crate) socket: PathBuf,
    owner: String,
    pub(crate) snapshotter: String,
}

impl Containerd {
    pub(crate) async fn connect(socket: &Path, owner: String) -> Result<Self> {
        let channel = channel(socket);
        let action = format!("reach containerd at {}", socket.display());
        // A wrong path is worth no wait.
        UnixStream::connect(socket).await.context(&action)?;
        let snapshotter = timeout(PATIENCE, snapshotter_once_ready(&channel)).await;
        let snapshotter = snapshotter.map_err(io::Error::from).context(action)?;
        Ok(Self {
            channel,
            socket: socket.to_owned(),
            owner,
            snapshotter,
        })
    }

    /// Begins `work` again if it failed because containerd was restarting.
    pub(crate) async fn despite_restarts<T, F>(&self, work: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        for _ in 0..MAX_RESTARTS {
            match work().await {
                Err(Error::Containerd { action, status }) if is_away(&status) => {
                    if timeout(PATIENCE, self.ready()).await.is_err() {
                        return Err(Error::Containerd { action, status });
                    }
                }
                outcome => return outcome,
            }
        }
        work().await
    }

    pub(crate) async fn ready(&self) {
        snapshotter_once_ready(&self.channel).await;
    }

    /// Returns once it fails to answer.
    pub(crate) async fn silent(&self) {
        loop {
            tokio::time::sleep(PING_INTERVAL).await;
            let answer = timeout(PING_TIMEOUT, self.client().version().version(())).await;
            if !matches!(answer, Ok(Ok(_))) {
                return;
            }
        }
    }

    pub(crate) fn client(&self) -> Client {
        Client::from(self.channel.clone())
    }

    pub(crate) fn cri_images(&self) -> ImageServiceClient<Channel> {
        ImageServiceClient::new(self.channel.clone())
    }

    fn owner_labels(&self) -> HashMap<String, String> {
        HashMap::from([(OWNER_LABEL.to_owned(), self.owner.clone())])
    }

    fn owner_filters(&self) -> Vec<String> {
        vec![format!("labels.{OWNER_LABEL:?}=={:?}", self.owner)]
    }

    pub(crate) fn new_snapshot(
        &self,
        key: &str,
        parent: &str,
    ) -> snapshots::PrepareSnapshotRequest {
        snapshots::PrepareSnapshotRequest {
            snapshotter: self.snapshotter.clone(),
            key: key.to_owned(),
            parent: parent.to_owned(),
            ..Default::default()
        }
    }

    pub(crate) async fn prepare_snapshot(
        &self,
        prepare: Request<snapshots::PrepareSnapshotRequest>,
    ) -> Result<Vec<types::Mount>> {
        let prepared = self.client().snapshots().prepare(prepare).await;
        Ok(prepared.context("prepare a snapshot")?.into_inner().mounts)
    }

    pub(crate) async fn remove_snapshot(&self, key: &str) -> Result<()> {
        let remove = request(snapshots::RemoveSnapshotRequest {
            snapshotter: self.snapshotter.clone(),
            key: key.to_owned(),
        });
        let removed = self.client().snapshots().remove(remove).await;
        unless(Code::NotFound, removed)
            .map(drop)
            .context("remove a snapshot")
    }
}

/// Addresses a message to our containerd namespace.
pub(crate) fn request<T>(message: T) -> Request<T> {
    let mut request = Request::new(message);
    let namespace = MetadataValue::from_static(NAMESPACE);
    request
        .metadata_mut()
        .insert("containerd-namespace", namespace);
    request
}

/// Turns the failure `expected` into `None`.
pub(crate) fn unless<T>(expected: Code, result: Result<T, Status>) -> Result<Option<T>, Status> {
    match result {
        Err(status) if status.code() == expected => Ok(None),
        result => result.map(Some),
    }
}

/// Connects at first use, and again after containerd restarts.
pub(crate) fn channel(socket: &Path) -> Channel {
    let socket = socket.to_owned();
    Endpoint::from_static("http://containerd").connect_with_connector_lazy(tower::service_fn(
        move |_| {
            let socket = socket.clone();
            async move { UnixStream::connect(socket).await.map(TokioIo::new) }
        },
    ))
}

/// Only a status that our own end made up has a source.
fn is_away(status: &Status) -> bool {
    status.source().is_some()
        || matches!(status.code(), Code::Unavailable | Code::Cancelled)
        || status.message().contains("not initialized yet")
}

/// Waits for containerd, and gives the snapshotter that its CRI unpacks images with.
async fn snapshotter_once_ready(channel: &Channel) -> String {
    let mut images = ImageServiceClient::new(channel.clone());
    let info = loop {
        match images.image_fs_info(ImageFsInfoRequest {}).await {
            Err(status) if is_away(&status) => tokio::time::sleep(POLL_INTERVAL).await,
            // Without a CRI, as under Docker, OCI layouts still work.
            info => break info.map(Response::into_inner).unwrap_or_default(),
        }
    };
    let filesystem = info.image_filesystems.into_iter().next();
    let dir = filesystem.and_then(|found| found.fs_id).unwrap_or_default();
    let named = dir.mountpoint.rsplit_once("io.containerd.snapshotter.v1.");
    named.map_or("overlayfs", |(_, name)| name).to_owned()
}
