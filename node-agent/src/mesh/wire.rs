//! Calls, replies and offers as they pass between agents.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use corelane_model::Reason;
use corelane_proto::mesh as pb;
use corelane_scheduler::{
    Request,
    spill::{Load, MOST_OFFERS, Message, Offer},
};
use http::{HeaderValue, StatusCode, uri::PathAndQuery};
use http_body_util::Full;
use tokio::time::Instant;
use tonic::Code;

use crate::common::{
    call::{Call, CallId, Delivery, FunctionRequest, Head, Reply, Timings, micros},
    error::{CallError, Relayed},
    headers::messages,
};

/// `revision` names the one that serves a function here, if any does.
pub(crate) fn encode_offers(
    message: Message<Arc<str>>,
    revision: impl Fn(&str) -> Option<String>,
) -> pb::Offers {
    let offer = |offer: Offer<Arc<str>>| pb::Offer {
        function: Some(pb::Function {
            key: offer.function.to_string(),
            revision: revision(&offer.function).unwrap_or_default(),
        }),
        queued_bytes: offer.request.queued_bytes,
        payload_bytes: offer.request.payload_bytes,
        route: offer.request.route,
        time: micros(offer.time),
        start: micros(offer.start),
        within: micros(offer.within),
    };
    pb::Offers {
        load: message.load.to_micros(),
        offers: message.offers.into_iter().map(offer).collect(),
        ..pb::Offers::default()
    }
}

/// An offer for which `is_served` says no gets a name that no function has.
pub(crate) fn decode_offers(
    offers: &pb::Offers,
    is_served: impl Fn(&pb::Function) -> bool,
) -> Message<Arc<str>> {
    let offer = |offer: &pb::Offer| Offer {
        function: match offer.function.as_ref().filter(|it| is_served(it)) {
            Some(function) => function.key.as_str().into(),
            None => Arc::default(),
        },
        request: Request {
            queued_bytes: offer.queued_bytes,
            payload_bytes: offer.payload_bytes,
            route: offer.route,
        },
        time: Duration::from_micros(offer.time),
        start: Duration::from_micros(offer.start),
        within: match offer.within {
            u64::MAX => Duration::MAX,
            within => Duration::from_micros(within),
        },
    };
    Message {
        load: Load::from_micros(&offers.load),
        offers: offers.offers.iter().take(MOST_OFFERS).map(offer).collect(),
    }
}

pub(super) fn encode_call(call: &Call, waited: Duration) -> pb::Call {
    let left = |deadline: Instant| micros(deadline.saturating_duration_since(Instant::now()));
    pb::Call {
        id: call.id.to_string(),
        function: call.function.clone(),
        method: call.request.method().to_string(),
        path: call.request.uri().to_string(),
        headers: messages::encode(call.request.headers()),
        payload_bytes: call.payload().len() as u64,
        timeout: call.deadline.map(left),
        waited: micros(waited),
        whole: call.delivery == Delivery::Whole,
        depth: call.lineage.depth,
        root: match call.lineage.depth {
            0 => String::new(),
            _ => call.lineage.root.to_string(),
        },
    }
}

/// `since` is when its first part came.
pub(crate) fn decode_call(
    call: pb::Call,
    payload: Bytes,
    since: Instant,
) -> Result<Box<Call>, CallError> {
    let parts = || {
        let mut request = FunctionRequest::new(Full::new(payload));
        *request.method_mut() = call.method.parse().ok()?;
        *request.uri_mut() = call.path.parse::<PathAndQuery>().ok()?.into();
        *request.headers_mut() = messages::decode(&call.headers).ok()?;
        Some((CallId::parse(&call.id)?, request))
    };
    let (id, request) = parts().ok_or_else(|| CallError::malformed("a peer garbled the call"))?;
    let deadline = (call.timeout).and_then(|it| since.checked_add(Duration::from_micros(it)));
    let delivery = match call.whole {
        true => Delivery::Whole,
        false => Delivery::Streamed,
    };
    let mut decoded = Call::new(id, call.function, request, deadline, delivery)?;
    decoded.lineage.depth = call.depth;
    decoded.lineage.root = CallId::parse(&call.root).unwrap_or(id);
    Ok(decoded)
}

pub(crate) fn encode_head(reply: &Reply) -> pb::Head {
    pb::Head {
        status: reply.head.status.as_u16().into(),
        headers: messages::encode(&reply.head.headers),
        core: reply.core,
        timings: Some(reply.timings.into()),
    }
}

/// Gives a reply with no body yet.
pub(super) fn decode_head(head: pb::Head, node: Option<HeaderValue>) -> Option<Reply> {
    Some(Reply {
        head: Head {
            status: decode_status(head.status)?,
            headers: messages::decode(&head.headers).ok()?,
        },
        node,
        core: head.core,
        timings: head.timings.unwrap_or_default().into(),
        payload: Bytes::new(),
        rest: None,
    })
}

/// Puts how a call ended into its reply's last part.
pub(crate) fn encode_end(end: Result<Timings, CallError>, part: &mut pb::ReplyPart) {
    match end {
        Ok(timings) => part.done = Some(timings.into()),
        Err(error) => {
            part.failure = Some(pb::Failure {
                reason: error.reason().to_string(),
                message: error.to_string(),
                grpc_code: error.codes().0.into(),
                http_status: error.codes().1.as_u16().into(),
                not_started: !error.may_have_started(),
            });
        }
    }
}

/// A failure stays one, whatever codes it names.
pub(super) fn decode_failure(failure: pb::Failure, node: Option<HeaderValue>) -> CallError {
    let is_word = |it: &String| !it.is_empty() && it.bytes().all(|it| it.is_ascii_alphanumeric());
    let status = decode_status(failure.http_status).filter(|it| *it >= StatusCode::BAD_REQUEST);
    let reason = Some(failure.reason).filter(is_word);
    CallError::Relayed(Box::new(Relayed {
        reason: Reason::from(reason.as_deref().unwrap_or("Unknown")),
        message: failure.message,
        code: match Code::from_i32(failure.grpc_code) {
            Code::Ok => Code::Unknown,
            code => code,
        },
        status: status.unwrap_or(StatusCode::BAD_GATEWAY),
        may_have_started: !failure.not_started,
        node,
    }))
}

fn decode_status(status: u32) -> Option<StatusCode> {
    StatusCode::from_u16(status.try_into().ok()?).ok()
}

impl From<Timings> for pb::Timings {
    fn from(timings: Timings) -> Self {
        Self {
            queue: micros(timings.queue),
            cold_start: timings.cold_start.map(micros),
            run: micros(timings.run),
            paused: micros(timings.paused),
        }
    }
}

impl From<pb::Timings> for Timings {
    fn from(timings: pb::Timings) -> Self {
        Self {
            queue: Duration::from_micros(timings.queue),
            cold_start: timings.cold_start.map(Duration::from_micros),
            run: Duration::from_micros(timings.run),
            paused: Duration::from_micros(timings.paused),
        }
    }
}
