//! What an agent's gRPC error says.

use corelane_lab::text::printable;
use corelane_model::Reason;
use corelane_proto::header;
use serde::Serialize;
use tonic::{Code, Status};

use crate::exit::Exit;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Refusal<'a> {
    /// There is none if the connection broke.
    pub(crate) reason: Option<Reason>,
    message: &'a str,
    not_started: bool,
    pub(crate) call_id: Option<&'a str>,
    #[serde(skip)]
    code: Code,
}

impl<'a> Refusal<'a> {
    pub(crate) fn of(status: &'a Status) -> Self {
        let trailer = |name| status.metadata().get(name)?.to_str().ok();
        Self {
            reason: trailer(header::ERROR).map(Reason::from),
            message: status.message(),
            not_started: trailer(header::NOT_STARTED) == Some("true"),
            call_id: trailer(header::CALL_ID),
            code: status.code(),
        }
    }

    pub(super) fn exit(&self) -> Exit {
        match (self.code, &self.reason) {
            (Code::Unauthenticated | Code::PermissionDenied, _) => Exit::Access,
            (Code::NotFound, _) => Exit::NotFound,
            (Code::InvalidArgument, _) | (_, Some(Reason::PayloadTooLarge)) => Exit::Usage,
            _ if self.not_started => Exit::Retry,
            (Code::DeadlineExceeded, _) => Exit::Timeout,
            (_, Some(Reason::Crashed | Reason::OutOfMemory | Reason::BadReply)) => Exit::Function,
            _ => Exit::Failed,
        }
    }

    pub(super) fn text(&self) -> String {
        printable(&match &self.reason {
            Some(reason) => format!("{} ({reason})", self.message),
            None => self.message.to_owned(),
        })
    }
}
