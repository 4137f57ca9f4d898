//! The protocols that callers speak.

pub(super) mod aws;
#[cfg(test)]
mod fuzz;
pub(super) mod grpc;
pub(super) mod http;
#[cfg(test)]
mod tests;
