//! Writes status and Events.

use corelane_crds::{Function, FunctionPolicy};
use jiff::Timestamp;
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::{Condition, MicroTime},
};
use kube::{
    Api, Resource,
    api::{ApiResource, DynamicObject, ObjectMeta, Patch, PostParams},
};
use serde_json::json;

use super::{
    client::{Cluster, MANAGER, apply},
    revisions,
};
use crate::index::{Target, Write, split_key};

/// The API server's limit.
const MAX_NOTE_BYTES: usize = 1024;

pub(crate) async fn write(cluster: &Cluster, write: &Write) -> anyhow::Result<()> {
    // First, so that a revision is safe from restarts by the time that it is Ready.
    if let Some(revision) = &write.save {
        revisions::save(cluster, &write.uid, revision).await?;
    }
    let client = cluster.client();
    let (resource, api, name) = match &write.target {
        Target::Function(key) => {
            let (namespace, name) = split_key(key);
            let resource = ApiResource::erase::<Function>(&());
            let api = Api::<DynamicObject>::namespaced_with(client, namespace, &resource);
            (resource, api, name)
        }
        Target::Policy(name) => {
            let resource = ApiResource::erase::<FunctionPolicy>(&());
            let api = Api::all_with(client, &resource);
            (resource, api, &**name)
        }
    };
    let mut object = DynamicObject::new(name, &resource).data(json!({"status": write.status}));
    // So that it cannot land on a newer object of the same name.
    object.metadata.uid = Some(write.uid.clone());
    let object = api
        .patch_status(name, &apply(), &Patch::Apply(object))
        .await?;

    for condition in &write.events {
        if let Err(error) = publish(cluster, condition, object.object_ref(&resource)).await {
            tracing::warn!("cannot publish an Event about {}: {error}", write.target);
        }
    }
    Ok(())
}

/// kube's recorder would fold two failures of one reason into one, and lose the newer text.
async fn publish(
    cluster: &Cluster,
    condition: &Condition,
    about: ObjectReference,
) -> kube::Result<()> {
    let warning = condition.type_ == "Ready" && condition.status == "False";
    let message = &condition.message;
    let namespace = about.namespace.as_deref().unwrap_or("default");
    let events = Api::<Event>::namespaced(cluster.client(), namespace);
    let event = Event {
        metadata: ObjectMeta {
            generate_name: about.name.as_ref().map(|name| format!("{name}-")),
            ..ObjectMeta::default()
        },
        event_time: Some(MicroTime(Timestamp::now())),
        type_: Some(if warning { "Warning" } else { "Normal" }.into()),
        action: Some("Reconcile".into()),
        reason: Some(condition.reason.clone()),
        note: Some(message[..message.floor_char_boundary(MAX_NOTE_BYTES)].into()),
        regarding: Some(about),
        reporting_controller: Some(MANAGER.into()),
        reporting_instance: Some(cluster.args().identity.clone()),
        ..Event::default()
    };
    events
        .create(&PostParams::default(), &event)
        .await
        .map(drop)
}
