//! Writes the Function, and keeps what others have set in it.

use kube::{
    Api, ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
    core::response::StatusCause,
};

use crate::{
    cluster::{Cluster, Installation, status_of},
    exit::Exit,
    program,
};

const IMAGE: &str = ".spec.image";

/// Without `force`, it takes only the image and its own annotation from other managers.
pub(super) async fn apply(
    cluster: &Cluster,
    api: &Api<DynamicObject>,
    wanted: DynamicObject,
    force: bool,
) -> anyhow::Result<DynamicObject> {
    let (name, patch) = (wanted.name_any(), Patch::Apply(wanted));
    let options = PatchParams::apply(program::NAME);
    let mut applied = api.patch(&name, &options, &patch).await;
    if let Some(conflicts) = applied.as_ref().err().and_then(conflicts) {
        let is_theirs = |it: &&StatusCause| it.field.starts_with(".spec.") && it.field != IMAGE;
        let theirs = conflicts.iter().filter(is_theirs);
        let theirs: String =
            (theirs.map(|it| format!("\n  {}: {}", it.field, it.message))).collect();
        if !force && !theirs.is_empty() {
            return Err(Exit::Usage.because(format!(
                "that would replace what others have set:{theirs}\n\
                 Leave those options out, or add --force, which replaces a list whole."
            )));
        }
        applied = api.patch(&name, &options.force(), &patch).await;
    }
    match applied {
        Ok(applied) => Ok(applied),
        Err(error) => Err(explain(cluster, error).await),
    }
}

fn conflicts(error: &kube::Error) -> Option<&[StatusCause]> {
    let kube::Error::Api(status) = error else {
        return None;
    };
    let causes = &status.details.as_ref()?.causes;
    (causes.first()?.reason == "FieldManagerConflict").then_some(causes)
}

async fn explain(cluster: &Cluster, error: kube::Error) -> anyhow::Error {
    match status_of(&error) {
        Some(403) => Exit::Access.because(format!(
            "{}\nThe role `edit` lets you create and patch functions.",
            cluster.failure(error)
        )),
        Some(404) => {
            (Installation::find(cluster).await.err()).unwrap_or_else(|| cluster.failure(error))
        }
        _ => cluster.failure(error),
    }
}
