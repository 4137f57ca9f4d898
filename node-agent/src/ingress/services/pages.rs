//! The probes, the metrics and the status page.

use std::collections::BTreeMap;

use corelane_auth::Right;
use http::{Request, Response, StatusCode, request::Parts};
use serde_json::{Value, json};
use tonic::body::Body;

use super::admin::Scope;
use crate::{
    common::error::CallError,
    ingress::{
        access::{Access, Channel},
        dialect::http::failure,
        response::{self, text},
        upload::Upload,
    },
    node::{Node, Unready},
    observe::Readings,
};

pub(super) struct Pages {
    pub(super) node: Node,
    pub(super) access: Access,
}

impl Pages {
    pub(super) async fn respond(
        &self,
        request: Request<Upload>,
        channel: &Channel,
    ) -> Response<Body> {
        let (head, _upload) = request.into_parts();
        let page = self.find_page(&head, channel).await;
        page.unwrap_or_else(|error| failure(&error))
    }

    async fn find_page(
        &self,
        head: &Parts,
        channel: &Channel,
    ) -> Result<Response<Body>, CallError> {
        Ok(match head.uri.path() {
            "/healthz" => text(StatusCode::OK, "ok"),
            "/readyz" => match self.unready_reason(head, channel).await {
                None => text(StatusCode::OK, "ok"),
                Some(reason) => text(StatusCode::SERVICE_UNAVAILABLE, &reason),
            },
            "/metrics" => {
                self.access.check(head, channel, Right::METRICS).await?;
                // Only RBAC grants this right apart from the right to call.
                let is_named = self.access.tells_namespaces_apart()
                    || (self.access.check(head, channel, Right::status("")).await).is_ok();
                let readings = Readings {
                    demand: self.node.inspect().demand(),
                    moves: self.node.mesh().counts(),
                    expiries: self.access.expiries(),
                };
                let body = self.node.observer().metrics_page(readings, is_named);
                response::page(StatusCode::OK, corelane_telemetry::CONTENT_TYPE, body)
            }
            "/statusz" => {
                let mut query = head.uri.query().unwrap_or_default().split('&');
                let namespace = query.find_map(|pair| pair.strip_prefix("namespace="));
                let scope = Scope::new(namespace.unwrap_or_default())?;
                self.access
                    .check(head, channel, Right::status(scope.0))
                    .await?;
                response::json(StatusCode::OK, &self.status(scope))
            }
            _ => text(
                StatusCode::NOT_FOUND,
                "no such page: call a function at /fn/{namespace}/{name}",
            ),
        })
    }

    /// Anybody may ask, but not learn the name of a function.
    async fn unready_reason(&self, head: &Parts, channel: &Channel) -> Option<String> {
        Some(match self.node.inspect().unready_reason()? {
            Unready::Because(reason) => reason,
            Unready::Warming(key) => {
                match self.access.check(head, channel, Right::status("")).await {
                    Ok(_) => format!("warming {key}"),
                    Err(_) => "warming its functions".to_owned(),
                }
            }
        })
    }

    fn status(&self, scope: Scope) -> Value {
        let functions: BTreeMap<_, _> = (self.node.functions().into_iter())
            .filter(|key| scope.holds(key))
            .filter_map(|key| {
                self.node
                    .inspect()
                    .function_report(&key)
                    .map(|report| (key, report))
            })
            .collect();
        let counts = self.node.mesh().counts();
        json!({
            "node": self.node.inspect().report(),
            "waitingCalls": self.node.inspect().waiting_calls(),
            "functions": functions,
            "mesh": {
                "peers": self.node.peers().addresses(),
                "leaving": self.node.peers().is_leaving(),
                "handed": counts.sent,
                "taken": counts.taken,
                "returned": counts.returned,
                "lost": counts.lost,
            },
        })
    }
}
