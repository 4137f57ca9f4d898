//! The three things that we ask the API server.

use std::time::Duration;

use anyhow::{Context, anyhow};
use http::{Request, header::CONTENT_TYPE};
use k8s_openapi::api::{
    authentication::v1::{TokenReview, TokenReviewSpec, UserInfo},
    authorization::v1::{SubjectAccessReview, SubjectAccessReviewSpec},
};
use kube::{Client, Resource};
use serde::{Serialize, de::DeserializeOwned};

use crate::jwt::Keys;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) async fn keys(client: &Client) -> anyhow::Result<Keys> {
    let request = Request::get("/openid/v1/jwks").body(Vec::new())?;
    Keys::parse(&send(client, request).await?)
}

/// Whose token it is, if it is valid for the audience.
pub(crate) async fn review_token(
    client: &Client,
    token: &str,
    audience: &str,
) -> anyhow::Result<Option<UserInfo>> {
    let review = TokenReview {
        spec: TokenReviewSpec {
            audiences: Some(vec![audience.into()]),
            token: Some(token.into()),
        },
        ..TokenReview::default()
    };
    let status = create(client, review).await?.status.unwrap_or_default();
    let for_us = status.audiences.iter().flatten().any(|it| it == audience);
    let is_valid = for_us && status.authenticated == Some(true);
    Ok(status.user.filter(|_| is_valid))
}

pub(crate) async fn review_access(
    client: &Client,
    user: UserInfo,
    question: SubjectAccessReviewSpec,
) -> anyhow::Result<bool> {
    let review = SubjectAccessReview {
        spec: SubjectAccessReviewSpec {
            user: user.username,
            uid: user.uid,
            groups: user.groups,
            extra: user.extra,
            ..question
        },
        ..SubjectAccessReview::default()
    };
    let status = create(client, review).await?.status;
    Ok(status.is_some_and(|status| status.allowed))
}

/// Whether the API server is there, and objects to what a caller made us ask.
pub(crate) fn is_rejection(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if matches!(status.code, 400 | 413 | 422))
}

/// Not through kube's `Api`, which logs a reply that it cannot parse. This one may hold a token.
async fn create<T>(client: &Client, review: T) -> anyhow::Result<T>
where
    T: Resource<DynamicType = ()> + Serialize + DeserializeOwned,
{
    let request = Request::post(T::url_path(&(), None))
        .header(CONTENT_TYPE, "application/json")
        .body(serde_json::to_vec(&review)?)?;
    serde_json::from_str(&send(client, request).await?)
        .map_err(|_| anyhow!("the reply is not a {}", T::kind(&())))
}

async fn send(client: &Client, request: Request<Vec<u8>>) -> anyhow::Result<String> {
    let reply = tokio::time::timeout(REQUEST_TIMEOUT, client.request_text(request)).await;
    Ok(reply.context("the API server does not answer")??)
}
