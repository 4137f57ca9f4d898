//! Tells real agents from everybody else.

use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use kube::{Api, api::PostParams};

use super::Cluster;

const AUDIENCE: &str = "corelane-operator";
const NODE_CLAIM: &str = "authentication.kubernetes.io/node-name";

impl Cluster {
    /// Why this token does not belong to the agent on `node`, if it does not.
    pub(crate) async fn refuse_token(
        &self,
        token: &str,
        node: &str,
    ) -> kube::Result<Option<String>> {
        let review = TokenReview {
            spec: TokenReviewSpec {
                audiences: Some(vec![AUDIENCE.into()]),
                token: Some(token.into()),
            },
            ..TokenReview::default()
        };
        let reviews = Api::<TokenReview>::all(self.client.clone());
        let status = reviews
            .create(&PostParams::default(), &review)
            .await?
            .status;
        let status = status.unwrap_or_default();
        let for_us = status
            .audiences
            .unwrap_or_default()
            .iter()
            .any(|it| it == AUDIENCE);
        let user = status.user.unwrap_or_default();
        let (namespace, account) = (&self.names.namespace, &self.names.agent_service_account);
        let agents = format!("system:serviceaccount:{namespace}:{account}");
        let nodes = user.extra.unwrap_or_default().remove(NODE_CLAIM);

        Ok(if status.authenticated != Some(true) || !for_us {
            Some(format!(
                "the token is not valid for the audience {AUDIENCE}"
            ))
        } else if user.username != Some(agents) {
            Some(format!(
                "the token is not of the ServiceAccount {namespace}/{account}"
            ))
        } else if nodes.is_none_or(|nodes| nodes != [node]) {
            Some(format!(
                "the token is not bound to a pod on the node {node:?}"
            ))
        } else {
            None
        })
    }
}
