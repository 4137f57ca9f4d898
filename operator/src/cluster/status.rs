//! Writes status and Events.

use corelane_crds::{Function, FunctionPolicy};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{
    Api, Resource,
    api::{ApiResource, DynamicObject, Patch},
    runtime::events::{Event, EventType},
};
use serde_json::json;

use super::{Cluster, apply};
use crate::index::{Target, Write};

/// The API server's limit.
const MAX_NOTE_BYTES: usize = 1024;

impl Cluster {
    pub(crate) async fn write(&self, write: &Write) -> anyhow::Result<()> {
        // First, so that a revision is safe from restarts by the time that it is Ready.
        if let Some(revision) = &write.save {
            self.save_revision(&write.uid, revision).await?;
        }
        let client = self.client.clone();
        let (resource, api, name) = match &write.target {
            Target::Function(key) => {
                let (namespace, name) = key.split_once('/').unwrap_or_default();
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

        for condition in &write.news {
            let published = self
                .events
                .publish(&event(condition), &object.object_ref(&resource))
                .await;
            if let Err(error) = published {
                tracing::warn!("cannot publish an Event about {}: {error}", write.target);
            }
        }
        Ok(())
    }
}

fn event(condition: &Condition) -> Event {
    let message = &condition.message;
    Event {
        type_: match (&*condition.type_, &*condition.status) {
            ("Ready", "False") => EventType::Warning,
            _ => EventType::Normal,
        },
        reason: condition.reason.clone(),
        note: Some(message[..message.floor_char_boundary(MAX_NOTE_BYTES)].into()),
        action: "Reconcile".into(),
        secondary: None,
    }
}
