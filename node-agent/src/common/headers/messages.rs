//! Headers in gRPC messages, where each character of a value stands for one byte.

use corelane_proto::Header;
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::common::error::CallError;

pub(crate) fn encode(headers: &HeaderMap) -> Vec<Header> {
    let header = |(name, value): (&HeaderName, &HeaderValue)| Header {
        name: name.as_str().to_owned(),
        value: value.as_bytes().iter().copied().map(char::from).collect(),
    };
    headers.iter().map(header).collect()
}

pub(crate) fn decode(headers: &[Header]) -> Result<HeaderMap, CallError> {
    let mut map = HeaderMap::new();
    for header in headers {
        let (name, value) = parse(header).ok_or_else(|| invalid(header))?;
        (map.try_append(name, value)).map_err(|_| CallError::malformed("too many headers"))?;
    }
    Ok(map)
}

fn parse(header: &Header) -> Option<(HeaderName, HeaderValue)> {
    let name = HeaderName::try_from(&header.name).ok()?;
    let bytes: Result<Vec<_>, _> = header.value.chars().map(u8::try_from).collect();
    Some((name, HeaderValue::try_from(bytes.ok()?).ok()?))
}

fn invalid(header: &Header) -> CallError {
    let name = &header.name[..header.name.floor_char_boundary(100)];
    CallError::Malformed(format!(
        "the header {name:?} needs an HTTP token as its name, and printable ISO 8859-1 as its value"
    ))
}
