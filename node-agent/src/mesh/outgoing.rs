//! A call on its way to a peer.

use std::{sync::Arc, time::Duration};

use corelane_proto::mesh::CallPart;
use futures::{Stream, stream};
use parking_lot::Mutex;

use super::wire;
use crate::common::{call::Call, limits::SMALL_BYTES};

/// The parts of a call that the connection has yet to take, the next one last.
pub(super) struct Outgoing(Arc<Mutex<Vec<CallPart>>>);

impl Outgoing {
    pub(super) fn new(call: &Call, waited: Duration) -> Self {
        let payload = call.payload();
        let part = |chunk| CallPart {
            call: None,
            data: payload.slice_ref(chunk),
        };
        let mut parts: Vec<_> = payload.chunks(SMALL_BYTES).map(part).collect();
        parts.resize_with(parts.len().max(1), CallPart::default);
        parts[0].call = Some(wire::encode_call(call, waited));
        parts.reverse();
        Self(Arc::new(Mutex::new(parts)))
    }

    pub(super) fn parts(&self) -> impl Stream<Item = CallPart> + use<> {
        let parts = self.0.clone();
        stream::iter(std::iter::from_fn(move || parts.lock().pop()))
    }

    /// Holds back what is unsent. If anything was, the peer can never start the call.
    pub(super) fn recall(&self) -> bool {
        !std::mem::take(&mut *self.0.lock()).is_empty()
    }
}

impl Drop for Outgoing {
    fn drop(&mut self) {
        self.recall();
    }
}
