//! Asks the API server for ServiceAccounts' tokens.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use corelane_model::{Token, TokenRequest};
use k8s_openapi::api::{authentication::v1 as authentication, core::v1::ServiceAccount};
use kube::{Api, api::PostParams};

use super::client::Cluster;
use crate::index::{IssuedToken, namespace};

/// `function` is `namespace/name`. An error is for its status.
pub(crate) async fn for_function(
    cluster: &Cluster,
    function: &str,
    wanted: &TokenRequest,
) -> anyhow::Result<IssuedToken> {
    let listed = &cluster.args().token_namespaces;
    let namespace = namespace(function);
    ensure!(
        listed.iter().any(|it| it == namespace),
        "the chart's identity.namespaces does not list {namespace}"
    );
    request(cluster, namespace, wanted).await
}

pub(super) async fn request(
    cluster: &Cluster,
    namespace: &str,
    wanted: &TokenRequest,
) -> anyhow::Result<IssuedToken> {
    let (args, account) = (cluster.args(), &wanted.service_account);
    let asked = authentication::TokenRequest {
        spec: authentication::TokenRequestSpec {
            audiences: vec![wanted.audience.clone()],
            expiration_seconds: Some(wanted.lifetime.as_secs().try_into()?),
            bound_object_ref: None,
        },
        ..Default::default()
    };
    let accounts = Api::<ServiceAccount>::namespaced(cluster.client(), namespace);
    let params = PostParams::default();
    let granted = match accounts
        .create_token_request(account, &params, &asked)
        .await
    {
        Ok(granted) => granted,
        Err(kube::Error::Api(status)) if status.code == 404 => {
            bail!("the ServiceAccount does not exist")
        }
        Err(kube::Error::Api(status)) if status.code == 403 => {
            bail!("RBAC does not let the operator make one; see the chart's identity values")
        }
        Err(error) => return Err(error.into()),
    };
    let status = granted.status.context("the API server gave no token")?;
    // The API server may grant less time than was asked for.
    let seconds = granted.spec.expiration_seconds;
    let lifetime = seconds.map_or(wanted.lifetime, |it| Duration::from_secs(it.unsigned_abs()));
    Ok(IssuedToken {
        token: Token {
            request: wanted.clone(),
            value: status.token,
            expires: status.expiration_timestamp.0.as_duration().unsigned_abs(),
        },
        renew_in: args.token_renewal.min(lifetime / 2),
    })
}
