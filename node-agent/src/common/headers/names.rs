//! Names that every call uses. One given as text would be parsed and copied each time.

use corelane_proto::header;
use http::HeaderName;

pub(crate) const CALL_ID: HeaderName = HeaderName::from_static(header::CALL_ID);
pub(crate) const CORE: HeaderName = HeaderName::from_static(header::CORE);
pub(crate) const NODE: HeaderName = HeaderName::from_static(header::NODE);
pub(crate) const TIMEOUT: HeaderName = HeaderName::from_static(header::TIMEOUT);
pub(crate) const GRPC_TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");
pub(crate) const SERVER_TIMING: HeaderName = HeaderName::from_static("server-timing");
pub(crate) const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
pub(crate) const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
pub(crate) const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

/// Marks a reply that describes the function's error, as on AWS.
pub(crate) const FUNCTION_ERROR: HeaderName = HeaderName::from_static("x-amz-function-error");
