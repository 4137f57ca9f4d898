//! Compressed gRPC messages. Replies go uncompressed, which every client accepts.

use std::io::{self, BufRead, ErrorKind, Read};

use bytes::{BufMut, Bytes};
use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use futures::{StreamExt, TryStreamExt};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio_util::{codec::LengthDelimitedCodec, io::StreamReader};
use tonic::{Code, Status, body::Body};

use super::{PREFIX_BYTES, status};
use crate::common::error::CallError;

const ENCODING: HeaderName = HeaderName::from_static("grpc-encoding");
const ACCEPT_ENCODING: HeaderName = HeaderName::from_static("grpc-accept-encoding");
const ACCEPTED: &str = "identity,deflate,gzip";
pub(super) const COMPRESSED: u8 = 1;
/// Other tasks get their turn after this much.
const STEP_BYTES: u64 = 64 << 10;
/// Or after this much input, since empty blocks take long to decode and give nothing.
const STEP_INPUT_BYTES: u64 = 2 << 10;

/// What a request says that its compressed messages use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::ingress) enum Encoding {
    Identity,
    Deflate,
    Gzip,
    Other,
}

impl Encoding {
    pub(super) fn of(headers: &HeaderMap) -> Self {
        match headers.get(ENCODING).map(HeaderValue::as_bytes) {
            None | Some(b"identity") => Self::Identity,
            Some(b"deflate") => Self::Deflate,
            Some(b"gzip") => Self::Gzip,
            Some(_) => Self::Other,
        }
    }

    pub(super) fn decoder(self, data: &[u8]) -> Result<Box<dyn Read + Send + '_>, CallError> {
        let data = Steps(data.take(STEP_INPUT_BYTES));
        match self {
            Self::Deflate => Ok(Box::new(ZlibDecoder::new(data))),
            Self::Gzip => Ok(Box::new(MultiGzDecoder::new(data))),
            Self::Identity => Err(undecodable(
                "its compressed flag is set, but grpc-encoding names no compression",
            )),
            Self::Other => Err(CallError::Unsupported(
                format!("grpc-encoding must be one of {ACCEPTED}"),
                Code::Unimplemented,
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
            )),
        }
    }

    /// Gives a message, prefix and all, as it would be uncompressed.
    /// `allow` hears of each step's growth, and may stop it.
    pub(in crate::ingress) async fn decompress(
        self,
        message: Bytes,
        mut allow: impl FnMut(usize) -> Result<(), CallError>,
    ) -> Result<Bytes, CallError> {
        if message.first() != Some(&COMPRESSED) {
            return Ok(message);
        }
        let mut decoder = self.decoder(super::only_message(&message)?)?;
        let mut plain = vec![0; PREFIX_BYTES];
        loop {
            let before = plain.len();
            match (&mut decoder).take(STEP_BYTES).read_to_end(&mut plain) {
                Ok(0) => break,
                Err(error) if error.kind() != ErrorKind::WouldBlock => {
                    return Err(undecodable(&error.to_string()));
                }
                _ => allow(plain.len() - before)?,
            }
            tokio::task::yield_now().await;
        }
        let length = plain.len() - PREFIX_BYTES;
        (&mut plain[1..]).put_u32(length as u32);
        Ok(plain.into())
    }
}

/// Interrupts a decoder with `WouldBlock` after each step's input.
struct Steps<'a>(io::Take<&'a [u8]>);

impl BufRead for Steps<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.0.limit() == 0 {
            self.0.set_limit(STEP_INPUT_BYTES);
            return Err(ErrorKind::WouldBlock.into());
        }
        self.0.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        self.0.consume(count);
    }
}

impl Read for Steps<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.0.read(buffer)
    }
}

fn undecodable(cause: &str) -> CallError {
    let cause = format!("the message cannot be decompressed: {cause}");
    CallError::Unsupported(cause, Code::Internal, StatusCode::BAD_REQUEST)
}

pub(in crate::ingress) fn advertise(headers: &mut HeaderMap) {
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static(ACCEPTED));
}

/// The body for one of tonic's services, whose messages may each be `limit` bytes long.
pub(in crate::ingress) fn decompressed(headers: &mut HeaderMap, body: Body, limit: usize) -> Body {
    let encoding = Encoding::of(headers);
    if encoding == Encoding::Identity {
        return body;
    }
    headers.remove(ENCODING);
    let too_large = move || {
        let cause = format!("a message to this service may hold at most {limit} bytes");
        CallError::Unsupported(
            cause,
            Code::ResourceExhausted,
            StatusCode::PAYLOAD_TOO_LARGE,
        )
    };
    let data = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
    let messages = LengthDelimitedCodec::builder()
        .length_field_offset(1)
        .length_adjustment(PREFIX_BYTES as isize)
        .num_skip(0)
        .max_frame_length(limit)
        .new_read(data);
    let frames = messages.then(move |message| async move {
        let message = message.map_err(|error| match error.kind() {
            ErrorKind::InvalidData => status(&too_large()),
            _ => error.downcast().unwrap_or_else(Status::from),
        })?;
        let mut room = limit;
        let allow = |growth| {
            room = room.checked_sub(growth).ok_or_else(too_large)?;
            Ok(())
        };
        let plain = encoding.decompress(message.freeze(), allow).await;
        plain.map(Frame::data).map_err(|error| status(&error))
    });
    Body::new(StreamBody::new(frames))
}

#[cfg(test)]
mod tests {
    use flate2::{Compression, read::GzEncoder};
    use futures::executor::block_on;

    use super::*;

    #[test]
    fn input_that_gives_little_is_still_decoded_in_steps() {
        let mut member = Vec::new();
        (GzEncoder::new(&b"a"[..], Compression::fast()).read_to_end(&mut member)).unwrap();
        // So many that a step ends at every place in a member.
        let count = STEP_INPUT_BYTES as usize + 1;
        let data = member.repeat(count);
        let message = [&[COMPRESSED][..], &(data.len() as u32).to_be_bytes(), &data].concat();
        let mut steps = 0;
        let allow = |_| {
            steps += 1;
            Ok(())
        };
        let plain = block_on(Encoding::Gzip.decompress(message.into(), allow)).unwrap();
        assert_eq!(plain[PREFIX_BYTES..], vec![b'a'; count]);
        assert!(steps >= member.len());
    }
}
