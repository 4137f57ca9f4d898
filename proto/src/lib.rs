//! Corelane's gRPC messages and services.

mod admin;
pub mod control;
pub mod header;
pub mod mesh;
pub mod orca;

tonic::include_proto!("corelane.v1");

/// The descriptors that gRPC reflection serves.
pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");
