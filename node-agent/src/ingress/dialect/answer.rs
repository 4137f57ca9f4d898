//! A function's reply, on its way to a caller.

use crate::{
    common::{
        buffers::Buffers,
        call::{CallId, Delivery, Reply},
    },
    observe::Recorder,
};

pub(in crate::ingress) struct Answer<'a> {
    pub(in crate::ingress) id: CallId,
    pub(in crate::ingress) delivery: Delivery,
    pub(in crate::ingress) reply: Reply,
    /// Keeps the call from ending while the reply may yet be dropped.
    pub(in crate::ingress) recorder: Recorder,
    pub(in crate::ingress) buffers: &'a Buffers,
}
