//! Lets other agents, and nobody else, reach the service between agents.

use corelane_auth::Refusal;
use corelane_proto::mesh::mesh_server::MeshServer;
use http::{Request, Response};
use tonic::body::Body;
use tower::ServiceExt;

use super::mesh::{MeshService, RemoteAddress};
use crate::{
    ingress::{
        access::Access,
        client::Client,
        dialect::grpc::{self, compression},
        upload::Upload,
    },
    node::Node,
};

pub(super) const PREFIX: &str = "/corelane.mesh.v1.Mesh/";
/// tonic's default.
const MAX_MESSAGE_BYTES: usize = 4 << 20;

pub(super) struct Peers {
    pub(super) node: Node,
    pub(super) access: Access,
}

impl Peers {
    pub(super) async fn respond(
        &self,
        request: Request<Upload>,
        client: &Client,
    ) -> Response<Body> {
        let (mut head, upload) = request.into_parts();
        if !self.access.is_peer(&head, client.channel()).await {
            let refusal = Refusal::Forbidden("only another agent may make this call".to_owned());
            return grpc::status(&refusal.into()).into_http();
        }
        client.note_admitted();
        head.extensions.insert(RemoteAddress(client.address()));
        let service = MeshServer::new(MeshService(self.node.clone()));
        let body = upload.into_body();
        let body = compression::decompressed(&mut head.headers, body, MAX_MESSAGE_BYTES);
        let Ok(response) = service.oneshot(Request::from_parts(head, body)).await;
        response
    }
}
