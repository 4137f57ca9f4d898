//! Container records and their tasks.

use std::{collections::HashMap, io, path::Path};

use containerd_client::{
    services::v1::{self as api, container, containers_client::ContainersClient},
    types::v1::Status as TaskStatus,
};
use corelane_model::ContainerRuntime;
use prost::Message;
use prost_types::Any;
use tonic::{Code, transport::Channel};

use super::{Containerd, request, shims, unless};
use crate::{Result, error::Context};

const NAME_LABEL: &str = "corelane.dev/name";
pub(crate) const CGROUP_LABEL: &str = "corelane.dev/cgroup";
/// containerd's own limit. A record holds the function's whole environment.
const MAX_RECORD_BYTES: usize = 16 << 20;

pub(crate) struct NewContainer<'a> {
    pub(crate) id: &'a str,
    pub(crate) name: &'a str,
    pub(crate) cgroup: &'a Path,
    pub(crate) systemd: bool,
    pub(crate) runtime: Option<&'a ContainerRuntime>,
    pub(crate) spec: serde_json::Value,
}

/// The fields of `containerd.runc.v1.Options` that we set.
#[derive(Message)]
struct RuncOptions {
    #[prost(string, tag = "6")]
    binary_name: String,
    #[prost(bool, tag = "9")]
    systemd_cgroup: bool,
}

impl Containerd {
    /// The record names its snapshot before that exists, so that the garbage
    /// collector never finds the snapshot unowned.
    pub(crate) async fn create_container(&self, new: NewContainer<'_>) -> Result<()> {
        let mut labels = self.owner_labels();
        labels.insert(NAME_LABEL.to_owned(), new.name.to_owned());
        labels.insert(CGROUP_LABEL.to_owned(), new.cgroup.display().to_string());
        let name = new.runtime.map_or(ContainerRuntime::RUNC, |it| &it.name);
        let binary = new.runtime.and_then(|it| it.binary.clone());
        let options = RuncOptions {
            binary_name: binary.unwrap_or_default(),
            systemd_cgroup: new.systemd,
        };
        let container = Some(api::Container {
            id: new.id.to_owned(),
            labels,
            runtime: Some(container::Runtime {
                name: name.to_owned(),
                // Other shims have options of their own, and refuse these.
                options: (name == ContainerRuntime::RUNC).then(|| Any {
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
        let created = self.containers().create(create).await;
        created.map(drop).context("create the container")
    }

    /// The `process` of a container's OCI spec.
    pub(crate) async fn first_process(&self, id: &str) -> Result<serde_json::Value> {
        let action = "read the container's spec";
        let get = request(api::GetContainerRequest { id: id.to_owned() });
        let found = self.containers().get(get).await.context(action)?;
        let spec = found.into_inner().container.and_then(|it| it.spec);
        let spec = serde_json::from_slice::<serde_json::Value>(&spec.unwrap_or_default().value);
        Ok(spec.map_err(io::Error::from).context(action)?["process"].take())
    }

    /// Sets the sandbox up, and leaves it waiting to run the function's program.
    /// Gives the number of its process, in containerd's PID namespace.
    pub(crate) async fn create_task(&self, task: api::CreateTaskRequest) -> Result<u32> {
        let created = self.client().tasks().create(request(task)).await;
        Ok(created.context("create the sandbox")?.get_ref().pid)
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
        if !self.remove_task(id).await? {
            let id = id.to_owned();
            let _ = tokio::task::spawn_blocking(move || shims::kill_orphan(&id)).await;
        }
        let delete = request(api::DeleteContainerRequest { id: id.to_owned() });
        let deleted = self.containers().delete(delete).await;
        unless(Code::NotFound, deleted).context("delete the container")?;
        self.remove_snapshot(id).await
    }

    /// Says whether containerd knew of one.
    async fn remove_task(&self, id: &str) -> Result<bool> {
        let mut tasks = self.client().tasks();
        let get = request(api::GetRequest {
            container_id: id.to_owned(),
            ..Default::default()
        });
        let found = unless(Code::NotFound, tasks.get(get).await).context("find the task")?;
        let task = found.and_then(|reply| reply.into_inner().process);
        if task.is_some_and(|task| task.status() != TaskStatus::Stopped) {
            let kill = request(api::KillRequest {
                container_id: id.to_owned(),
                signal: nix::libc::SIGKILL.unsigned_abs(),
                ..Default::default()
            });
            unless(Code::NotFound, tasks.kill(kill).await).context("kill the task")?;
            self.wait_task(id).await?;
        }
        // Even with no task: containerd 1.6 keeps the shim of one that its restart cut short.
        let delete = request(api::DeleteTaskRequest {
            container_id: id.to_owned(),
        });
        unless(Code::NotFound, tasks.delete(delete).await)
            .map(|deleted| deleted.is_some())
            .context("delete the task")
    }

    /// The labels of each of the owner's containers, by id.
    pub(crate) async fn own_containers(&self) -> Result<Vec<(String, HashMap<String, String>)>> {
        let action = "list containers";
        let list = request(api::ListContainersRequest {
            filters: self.owner_filters(),
        });
        let listed = self.containers().list_stream(list).await;
        let mut stream = listed.context(action)?.into_inner();
        let mut containers = Vec::new();
        while let Some(message) = stream.message().await.context(action)? {
            containers.extend(message.container.map(|found| (found.id, found.labels)));
        }
        Ok(containers)
    }

    fn containers(&self) -> ContainersClient<Channel> {
        let containers = self.client().containers();
        containers.max_decoding_message_size(MAX_RECORD_BYTES)
    }
}
