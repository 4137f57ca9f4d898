//! Tells real agents from everybody else.

use corelane_auth::{Refusal, Tokens};
use tokio::sync::Semaphore;

use super::client::Cluster;

const AUDIENCE: &str = "corelane-operator";
const NODE_CLAIM: &str = "authentication.kubernetes.io/node-name";
/// After a restart of ours, every agent comes at once.
const PARALLEL_REVIEWS: usize = 4;

pub(crate) struct AgentTokens {
    tokens: Tokens,
    namespace: String,
    account: String,
    reviews: Semaphore,
}

impl AgentTokens {
    pub(crate) fn new(cluster: &Cluster) -> Self {
        Self {
            tokens: Tokens::new(cluster.client(), AUDIENCE),
            namespace: cluster.args().namespace.clone(),
            account: cluster.args().agent_service_account.clone(),
            reviews: Semaphore::new(PARALLEL_REVIEWS),
        }
    }

    /// Anybody can connect, so only a token that was signed for an agent reaches the API server.
    pub(crate) async fn check(&self, token: &str, node: &str) -> Result<(), Refusal> {
        let (namespace, account) = (&self.namespace, &self.account);
        let refuse = |cause: String| Err(Refusal::Unauthenticated(cause));
        let claims = self.tokens.verify(token.as_bytes()).await?;
        if claims.subject != format!("system:serviceaccount:{namespace}:{account}") {
            return refuse(format!(
                "the token is not of the ServiceAccount {namespace}/{account}"
            ));
        }
        let _permit = self.reviews.acquire().await;
        let user = self.tokens.review(token).await.map_err(|error| {
            tracing::warn!("cannot review a token: {error:#}");
            Refusal::Undecided
        })?;
        let Some(user) = user else {
            return refuse("the token's pod or ServiceAccount is gone".to_owned());
        };
        match user.extra.unwrap_or_default().remove(NODE_CLAIM) {
            Some(nodes) if nodes == [node] => Ok(()),
            _ => refuse(format!(
                "the token is not bound to a pod on the node {node:?}"
            )),
        }
    }
}
