//! What every part of the agent speaks in: calls, replies, errors, headers and buffers.

pub(crate) mod buffers;
pub(crate) mod call;
pub(crate) mod error;
pub(crate) mod headers;
pub(crate) mod inline;
pub(crate) mod limits;
pub(crate) mod outbound;
pub(crate) mod phase;
pub(crate) mod sockets;
