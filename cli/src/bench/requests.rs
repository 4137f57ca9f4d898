//! What is sent for each call of a workload.

use anyhow::{Context, ensure};
use bytes::Bytes;
use corelane_lab::{Call, Micros, Names, Workload};
use corelane_model::names::label;
use http::uri::PathAndQuery;

#[derive(Clone)]
pub(super) struct Request {
    /// `namespace/name`.
    pub(super) function: String,
    pub(super) route: PathAndQuery,
    pub(super) payload: Bytes,
}

pub(super) struct Requests {
    functions: Vec<(String, Option<Bytes>)>,
    routes: Vec<PathAndQuery>,
    /// A trace has only sizes. Any start of this but the first byte alone is valid JSON.
    filler: Bytes,
}

impl Requests {
    pub(super) fn new(workload: &Workload, namespace: &str) -> anyhow::Result<Self> {
        let functions = workload.functions.iter().map(|function| {
            let payload = function.payload.clone().map(Bytes::from);
            Ok((qualified(&function.name, namespace)?, payload))
        });
        let largest = workload.calls().map(|call| call.bytes).max().unwrap_or(0);
        let mut filler = b"{}".to_vec();
        filler.resize(largest as usize, b' ');
        Ok(Self {
            functions: functions.collect::<anyhow::Result<_>>()?,
            routes: (workload.routes.iter().map(path)).collect::<anyhow::Result<_>>()?,
            filler: filler.into(),
        })
    }

    pub(super) fn of(&self, call: &Call) -> Request {
        let (function, payload) = self.functions[call.function as usize].clone();
        let route = call.route.map(|route| self.routes[route as usize].clone());
        Request {
            function,
            route: route.unwrap_or(PathAndQuery::from_static("/")),
            payload: payload.unwrap_or_else(|| self.filler.slice(..call.bytes as usize)),
        }
    }
}

/// Gives each call the route that `template` makes of its times, in whole milliseconds.
pub(super) fn set_routes(workload: &mut Workload, template: &str) {
    let millis = |time: Micros| ((time + 500) / 1000).to_string();
    workload.routes = Names::default();
    for call in workload.sequences.iter_mut().flatten() {
        let route = template
            .replace("{duration_ms}", &millis(call.duration))
            .replace("{cpu_ms}", &millis(call.cpu));
        call.route = Some(workload.routes.intern(&route));
    }
}

/// A trace may name a function anything, but a name must not steer a request to another path.
fn qualified(name: &str, default: &str) -> anyhow::Result<String> {
    let (namespace, rest) = name.split_once('/').unwrap_or((default, name));
    let key = format!("{namespace}/{rest}");
    ensure!(
        label(namespace).and(label(rest)).is_ok(),
        "cannot call {key:?}: a deployed function is named like media/thumbnail"
    );
    Ok(key)
}

fn path(route: &str) -> anyhow::Result<PathAndQuery> {
    let path = route.parse().ok().filter(|_| route.starts_with('/'));
    path.with_context(|| format!("cannot call the route {route:?}: expected a path like /resize"))
}
