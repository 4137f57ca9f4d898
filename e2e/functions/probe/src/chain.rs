//! Calls other functions through CORELANE_URL.

use std::env;

use anyhow::{Context, Result};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{HeaderMap, Request, Response, client::conn::http1, header::HOST};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpStream, task::JoinSet};

use crate::query::Query;

/// Calls the first `to` and passes the rest on; the last gets `then`. With `endless`, the list
/// goes round. `fan` calls go at once, and the answer is that of the one with the highest status.
pub(crate) async fn call(
    query: &Query,
    own: &HeaderMap,
    body: Bytes,
) -> Result<Response<Full<Bytes>>> {
    let path = next_hop(query)?;
    let mut headers = HeaderMap::new();
    if query.all("copy").next().is_some() {
        headers.clone_from(own);
    }
    for header in query.all("header") {
        let (name, value) = header.split_once(':').context("a header is Name:Value")?;
        headers.insert(name.parse::<hyper::header::HeaderName>()?, value.parse()?);
    }
    let mut calls = JoinSet::new();
    for _ in 0..query.optional("fan")?.unwrap_or(1) {
        calls.spawn(send(path.clone(), headers.clone(), body.clone()));
    }
    let replies: Result<Vec<_>> = calls.join_all().await.into_iter().collect();
    let worst = replies?.into_iter().max_by_key(Response::status);
    let (head, body) = worst.context("fan is 0")?.into_parts();
    let mut reply = Response::builder().status(head.status);
    if let Some(error) = (head.headers.get("corelane-error")).or(head.headers.get("child-error")) {
        reply = reply.header("child-error", error);
    }
    Ok(reply.body(body.into())?)
}

fn next_hop(query: &Query) -> Result<String> {
    let mut hops: Vec<_> = query.all("to").collect();
    let first = *hops.first().context("the query lacks to")?;
    match query.all("endless").next() {
        Some(_) => hops.rotate_left(1),
        None => drop(hops.remove(0)),
    }
    if hops.is_empty() {
        let then = query.all("then").next().unwrap_or("/describe");
        return Ok(format!("/fn/{first}{then}"));
    }
    let mut rest = form_urlencoded::Serializer::new(String::new());
    rest.extend_pairs(hops.iter().map(|hop| ("to", hop)));
    for name in ["then", "endless", "copy", "header", "log"] {
        rest.extend_pairs(query.all(name).map(|value| (name, value)));
    }
    Ok(format!("/fn/{first}/chain?{}", rest.finish()))
}

async fn send(path: String, mut headers: HeaderMap, body: Bytes) -> Result<Response<Bytes>> {
    let url = env::var("CORELANE_URL").context("CORELANE_URL")?;
    let address = url.trim_start_matches("http://");
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    headers.entry(HOST).or_insert(address.parse()?);
    let mut request = Request::post(path).body(Full::new(body))?;
    *request.headers_mut() = headers;
    let (head, body) = sender.send_request(request).await?.into_parts();
    Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
}
