//! The containerd requests behind a sandbox's life.

pub(crate) mod lease;
pub(crate) mod private;

use std::{collections::HashMap, path::Path, time::Duration};

use containerd_client::{
    Client,
    services::v1::{self as api, container, snapshots},
    types::{self, v1::Status as TaskStatus},
};
use hyper_util::rt::TokioIo;
use k8s_cri::v1::{ImageFsInfoRequest, image_service_client::ImageServiceClient};
use prost::Message;
use prost_types::Any;
use tokio::net::UnixStream;
use tonic::{
    Code, Request, Status,
    metadata::MetadataValue,
    transport::{Channel, Endpoint},
};

use crate::{Result, error::Context};

/// Where the CRI keeps images.
const NAMESPACE: &str = "k8s.io";
const OWNER_LABEL: &str = "corelane.dev/owner";
const NAME_LABEL: &str = "corelane.dev/name";
pub(crate) const CGROUP_LABEL: &str = "corelane.dev/cgroup";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) struct Containerd {
    channel: Channel,
    owner: String,
    pub(crate) snapshotter: String,
}

pub(crate) struct NewContainer<'a> {
    pub(crate) id: &'a str,
    pub(crate) name: &'a str,
    pub(crate) cgroup: &'a Path,
    pub(crate) systemd: bool,
    pub(crate) spec: serde_json::Value,
}

/// The one field of `containerd.runc.v1.Options` that we set.
#[derive(Message)]
struct RuncOptions {
    #[prost(bool, tag = "9")]
    systemd_cgroup: bool,
}

impl Containerd {
    pub(crate) async fn connect(socket: &Path, owner: String) -> Result<Self> {
        let channel = channel(socket);
        let mut version = Client::from(channel.clone()).version();
        tokio::time::timeout(CONNECT_TIMEOUT, version.version(()))
            .await
            .unwrap_or_else(|_| Err(Status::deadline_exceeded("no answer")))
            .context(format_args!("reach containerd at {}", socket.display()))?;
        // Without a CRI, as under Docker, only OCI layouts can be used.
        let snapshotter = cri_snapshotter(channel.clone()).await;
        Ok(Self {
            channel,
            owner,
            snapshotter: snapshotter.unwrap_or_else(|| "overlayfs".to_owned()),
        })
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

    /// The record names its snapshot before that exists, so that the garbage
    /// collector never finds the snapshot unowned.
    pub(crate) async fn create_container(&self, new: NewContainer<'_>) -> Result<()> {
        let mut labels = self.owner_labels();
        labels.insert(NAME_LABEL.to_owned(), new.name.to_owned());
        labels.insert(CGROUP_LABEL.to_owned(), new.cgroup.display().to_string());
        let options = RuncOptions {
            systemd_cgroup: new.systemd,
        };
        let container = Some(api::Container {
            id: new.id.to_owned(),
            labels,
            runtime: Some(container::Runtime {
                name: "io.containerd.runc.v2".to_owned(),
                options: Some(Any {
                    type_url: "containerd.runc.v1.Options".to_owned(),
                    value: options.encode_to_vec(),
                }),
            }),
            spec: Some(Any {
                type_url: "types.containerd.io/opencontainers/runtime-spec/1/Spec".to_owned(),
                value: new.spec.to_string().into_bytes(),
            }),
            snapshotter: self.snapshotter.clone(),
            snapshot_key: new.id.to_owned(),
            ..Default::default()
        });
        let create = request(api::CreateContainerRequest { container });
        let created = self.client().containers().create(create).await;
        created.map(drop).context("create the container")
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

    /// Sets the sandbox up, and leaves it waiting to run the function's program.
    pub(crate) async fn create_task(&self, task: api::CreateTaskRequest) -> Result<()> {
        let created = self.client().tasks().create(request(task)).await;
        created.map(drop).context("create the sandbox")
    }

    pub(crate) async fn start_task(&self, id: &str) -> Result<()> {
        let start = request(api::StartRequest {
            container_id: id.to_owned(),
            ..Default::default()
        });
        let started = self.client().tasks().start(start).await;
        started.map(drop).context("start the sandbox")
    }

    /// Gives the task's exit code once it has one.
    pub(crate) async fn wait_task(&self, id: &str) -> Result<u32> {
        let wait = request(api::WaitRequest {
            container_id: id.to_owned(),
            ..Default::default()
        });
        let exited = self.client().tasks().wait(wait).await;
        Ok(exited
            .context("wait for the sandbox")?
            .get_ref()
            .exit_status)
    }

    /// Removes whichever of a task, its container and its snapshot exist.
    pub(crate) async fn remove_container(&self, id: &str) -> Result<()> {
        self.remove_task(id).await?;
        let delete = request(api::DeleteContainerRequest { id: id.to_owned() });
        let deleted = self.client().containers().delete(delete).await;
        unless(Code::NotFound, deleted).context("delete the container")?;
        self.remove_snapshot(id).await
    }

    async fn remove_task(&self, id: &str) -> Result<()> {
        let mut tasks = self.client().tasks();
        let get = request(api::GetRequest {
            container_id: id.to_owned(),
            ..Default::default()
        });
        let found = unless(Code::NotFound, tasks.get(get).await).context("find the task")?;
        let Some(task) = found.and_then(|reply| reply.into_inner().process) else {
            return Ok(());
        };
        if task.status() != TaskStatus::Stopped {
            let kill = request(api::KillRequest {
                container_id: id.to_owned(),
                signal: nix::libc::SIGKILL.unsigned_abs(),
                ..Default::default()
            });
            unless(Code::NotFound, tasks.kill(kill).await).context("kill the task")?;
            self.wait_task(id).await?;
        }
        let delete = request(api::DeleteTaskRequest {
            container_id: id.to_owned(),
        });
        unless(Code::NotFound, tasks.delete(delete).await)
            .map(drop)
            .context("delete the task")
    }

    /// The labels of each of the owner's containers, by id.
    pub(crate) async fn own_containers(&self) -> Result<Vec<(String, HashMap<String, String>)>> {
        let action = "list containers";
        let list = request(api::ListContainersRequest {
            filters: self.owner_filters(),
        });
        let listed = self.client().containers().list_stream(list).await;
        let mut stream = listed.context(action)?.into_inner();
        let mut containers = Vec::new();
        while let Some(message) = stream.message().await.context(action)? {
            containers.extend(message.container.map(|found| (found.id, found.labels)));
        }
        Ok(containers)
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
fn channel(socket: &Path) -> Channel {
    let socket = socket.to_owned();
    Endpoint::from_static("http://containerd").connect_with_connector_lazy(tower::service_fn(
        move |_| {
            let socket = socket.clone();
            async move { UnixStream::connect(socket).await.map(TokioIo::new) }
        },
    ))
}

/// The snapshotter that the CRI unpacks images with, which names its directory.
async fn cri_snapshotter(channel: Channel) -> Option<String> {
    let mut images = ImageServiceClient::new(channel);
    let info = images.image_fs_info(ImageFsInfoRequest {}).await.ok()?;
    let filesystem = info.into_inner().image_filesystems.into_iter().next()?;
    let dir = filesystem.fs_id?.mountpoint;
    let (_, name) = dir.rsplit_once("io.containerd.snapshotter.v1.")?;
    Some(name.to_owned())
}
