//! Whether the user, and the chart's own accounts, have the rights that they need.

use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SubjectAccessReview,
};
use kube::{Api, api::PostParams};

use super::{Check, Findings};
use crate::cluster::Installation;

const GROUP: &str = "corelane.dev";
/// For each account, the rights without which no call works.
const VITAL: [(&str, &str, &str, &str); 6] = [
    ("agent", "create", "authentication.k8s.io", "tokenreviews"),
    (
        "agent",
        "create",
        "authorization.k8s.io",
        "subjectaccessreviews",
    ),
    (
        "operator",
        "create",
        "authentication.k8s.io",
        "tokenreviews",
    ),
    ("operator", "watch", GROUP, "functions"),
    ("operator", "watch", "", "secrets"),
    ("cli", "invoke", GROUP, "functions"),
];

pub(super) async fn check(installation: &Installation, findings: &mut Findings) {
    check_user(installation, findings).await;
    let mut all_granted = true;
    for (component, verb, group, resource) in VITAL {
        let account = format!("{}-{component}", installation.name);
        // Only an administrator may ask about others.
        let Some(is_granted) = may(installation, &account, right(verb, group, resource)).await
        else {
            return;
        };
        if !is_granted {
            let problem = format!("the ServiceAccount {account} may not {verb} {resource}");
            let fix = format!("Restore the chart's roles:\n  {}", installation.upgrade(""));
            findings.fault(Check::Rbac, problem, &fix);
        }
        all_granted &= is_granted;
    }
    if all_granted {
        findings.ok(Check::Rbac, "the chart's accounts have their rights");
    }
}

async fn check_user(installation: &Installation, findings: &mut Findings) {
    let (client, namespace) = (
        &installation.cluster.client,
        &installation.cluster.namespace,
    );
    let mut review = SelfSubjectAccessReview::default();
    review.spec.resource_attributes = Some(ResourceAttributes {
        namespace: Some(namespace.clone()),
        ..right("patch", GROUP, "functions")
    });
    let answer = (Api::all(client.clone()).create(&PostParams::default(), &review)).await;
    match answer.is_ok_and(|answer| answer.status.is_some_and(|it| it.allowed)) {
        true => findings.ok(Check::Rbac, format!("you may deploy in {namespace}")),
        false => findings.warn(
            Check::Rbac,
            format!("you may not patch functions in {namespace}, so `deploy` would fail"),
            "Check --namespace, or ask its admin for the role `edit`.",
        ),
    };
}

async fn may(installation: &Installation, name: &str, right: ResourceAttributes) -> Option<bool> {
    let mut review = SubjectAccessReview::default();
    review.spec.user = Some(format!(
        "system:serviceaccount:{}:{name}",
        installation.namespace
    ));
    review.spec.resource_attributes = Some(right);
    let api = Api::all(installation.cluster.client.clone());
    let answer = api.create(&PostParams::default(), &review).await;
    Some(answer.ok()?.status?.allowed)
}

fn right(verb: &str, group: &str, resource: &str) -> ResourceAttributes {
    ResourceAttributes {
        verb: Some(verb.to_owned()),
        group: Some(group.to_owned()),
        resource: Some(resource.to_owned()),
        ..ResourceAttributes::default()
    }
}
