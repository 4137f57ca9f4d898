//! A Lambda runtime that answers each event with itself.

use anyhow::{Context, Result};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Method, Request, Response, client::conn::http1, header::HOST};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

pub(crate) async fn serve(api: &str) -> Result<()> {
    let stream = TcpStream::connect(api).await?;
    stream.set_nodelay(true)?;
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let mut exchange = async |method, path: &str, body: Bytes| -> Result<Response<Bytes>> {
        let uri = format!("/2018-06-01/runtime/invocation/{path}");
        let request = Request::builder().method(method).uri(uri).header(HOST, api);
        sender.ready().await?;
        let response = sender.send_request(request.body(Full::new(body))?).await?;
        let (head, body) = response.into_parts();
        Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
    };
    loop {
        let event = exchange(Method::GET, "next", Bytes::new()).await?;
        let id = event.headers().get("lambda-runtime-aws-request-id");
        let path = format!("{}/response", id.context("no request id")?.to_str()?);
        exchange(Method::POST, &path, event.into_body()).await?;
    }
}
