//! How requests reach the node.
//!
//! `server` accepts a connection, `connection` serves it, and `router` sorts its requests. A call
//! goes to `invoker`, which has its `dialect` read it and hands it to [`crate::calls`]. Anything
//! else goes to `services`. A function's own calls enter at `outbound`, and go to `invoker` too.

mod access;
mod activity;
mod admission;
mod client;
mod connection;
mod dialect;
mod download;
mod head;
mod http1;
mod invoker;
mod limits;
mod metered;
mod outbound;
mod port;
mod quota;
mod request;
mod response;
mod router;
mod server;
mod services;
mod signature;
mod target;
mod upload;

pub(crate) use self::server::Server;
pub use self::{
    access::{Access, ClusterAccessArgs, StandaloneAccessArgs},
    limits::Limits,
};
