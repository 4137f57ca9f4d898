//! What agents say to each other.

tonic::include_proto!("corelane.mesh.v1");
