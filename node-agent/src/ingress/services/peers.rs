//! Lets other agents, and nobody else, reach the service between agents.

use std::sync::atomic::Ordering::Relaxed;

use corelane_auth::Refusal;
use corelane_proto::mesh::mesh_server::MeshServer;
use http::{Request, Response};
use tonic::body::Body;
use tower::ServiceExt;

use super::mesh::{Caller, Service};
use crate::ingress::{
    Server,
    client::Client,
    dialect::grpc::{self, compression},
    upload::Upload,
};

pub(in crate::ingress) const PREFIX: &str = "/corelane.mesh.v1.Mesh/";
/// tonic's default.
const MAX_MESSAGE_BYTES: usize = 4 << 20;

impl Server {
    pub(in crate::ingress) async fn peer_call(
        &self,
        request: Request<Upload>,
        client: &Client,
    ) -> Response<Body> {
        let (mut head, upload) = request.into_parts();
        if !self.access.is_peer(&head, client).await {
            let refusal = Refusal::Forbidden("only another agent may make this call".to_owned());
            return grpc::status(&refusal.into()).into_http();
        }
        client.is_admitted.store(true, Relaxed);
        head.extensions.insert(Caller(client.address));
        let service = MeshServer::new(Service(self.node.clone()));
        let body = upload.into_body();
        let body = compression::decompressed(&mut head.headers, body, MAX_MESSAGE_BYTES);
        let Ok(response) = service.oneshot(Request::from_parts(head, body)).await;
        response
    }
}
