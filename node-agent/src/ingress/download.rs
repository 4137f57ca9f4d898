//! Turns replies into streams that callers take at their own pace.

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use tokio_stream::wrappers::ReceiverStream;

use crate::{
    common::{
        buffers::{Buffers, Outbox},
        call::{Piece, Pieces, Timings},
        error::CallError,
        limits::{SMALL_BYTES, STALL_TIMEOUT},
    },
    observe::Recorder,
};

/// Keeps a large, whole body where it is counted, and dropped if its caller stalls.
pub(super) fn spool(
    body: Bytes,
    timings: Timings,
    recorder: &Recorder,
    buffers: &Buffers,
) -> Result<(Bytes, Option<Pieces>), CallError> {
    if body.len() <= SMALL_BYTES {
        return Ok((body, None));
    }
    let function = recorder.note(|timeline| timeline.function.clone());
    let (mut outbox, rest) = Outbox::new(buffers.reply(&function), STALL_TIMEOUT);
    outbox.push(&body);
    if outbox.is_excessive() {
        recorder.fail(&CallError::ReplyDropped);
        return Err(CallError::ReplyDropped);
    }
    tokio::spawn(outbox.close(Ok(timings)));
    Ok((Bytes::new(), Some(rest)))
}

/// The data, and then exactly one `End`.
pub(super) fn pieces(first: Bytes, rest: Pieces) -> impl Stream<Item = Piece> {
    let first = (!first.is_empty()).then_some(Piece::Data(first));
    let cut_off = Piece::End(Err(CallError::CallerTooSlow));
    let all = stream::iter(first)
        .chain(ReceiverStream::new(rest))
        .chain(stream::iter([cut_off]));
    all.scan(false, |ended, piece| {
        let was_ended = std::mem::replace(ended, matches!(piece, Piece::End(_)));
        std::future::ready((!was_ended).then_some(piece))
    })
}
