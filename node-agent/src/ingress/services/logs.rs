//! The `Logs` service.

use std::{pin::pin, time::Duration};

use corelane_auth::Right;
use corelane_proto::{LogBatch, LogsRequest, logs_server::Logs};
use tokio::time::{Instant, timeout};
use tonic::{Request, Response, Status};

use super::{
    admin::{Scope, Service},
    streams::{Answer, HEARTBEAT, Responder, Streams},
};
use crate::{
    common::{
        call::{CallId, check_function},
        error::CallError,
    },
    ingress::dialect::grpc::status,
    observe::function_log::{self, Selection},
};

const READERS_PER_NAMESPACE: usize = 32;
const READERS_PER_NODE: usize = 128;
/// Followers look for themselves, so that a line costs the same however many there are.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long after the last call of a draining node its followers are let go.
const LAST_LINES: Duration = Duration::from_millis(500);

pub(super) struct LogsService {
    admin: Service,
    readers: Streams,
}

impl LogsService {
    pub(super) fn new(admin: Service) -> Self {
        Self {
            admin,
            readers: Streams::new("readers of logs", READERS_PER_NAMESPACE, READERS_PER_NODE),
        }
    }
}

#[tonic::async_trait]
impl Logs for LogsService {
    type ReadStream = Answer<LogBatch>;

    async fn read(
        &self,
        request: Request<LogsRequest>,
    ) -> Result<Response<Self::ReadStream>, Status> {
        let (scope, selection) = parse(request.get_ref()).map_err(|error| status(&error))?;
        let reader = Reader {
            admin: self.admin.clone(),
            request,
            scope,
            selection,
        };
        reader.authorise().await?;
        let namespace = reader.selection.namespace.clone();
        self.readers
            .answer(&namespace, |responder| reader.run(responder))
    }
}

/// With the scope of the right that it needs.
fn parse(request: &LogsRequest) -> Result<(String, Selection), CallError> {
    let (namespace, name) = (request.namespace.clone(), request.name.clone());
    let mut scope = Scope::new(&namespace)?.0.to_owned();
    if !name.is_empty() {
        scope = format!("{namespace}/{name}");
        check_function(&scope)?;
    }
    let call = match request.call_id.as_str() {
        "" => None,
        id => Some(CallId::given(id)?),
    };
    let selection = Selection {
        namespace,
        name,
        call,
    };
    Ok((scope, selection))
}

struct Reader {
    admin: Service,
    request: Request<LogsRequest>,
    scope: String,
    selection: Selection,
}

impl Reader {
    async fn authorise(&self) -> Result<(), Status> {
        let right = Right::logs(&self.scope);
        self.admin.authorise(&self.request, right).await
    }

    async fn run(self, responder: Responder<LogBatch>) -> Result<(), Status> {
        let (node, mut is_last) = (&self.admin.node, !self.request.get_ref().follow);
        let mut stopping = pin!(node.idle_once_closed(LAST_LINES));
        let (mut after, mut until) = (self.beginning(), node.observer().log().mark());
        let mut next_heartbeat = Instant::now();
        loop {
            let batch = node.observer().log().read(&self.selection, after, until);
            let has_any = !batch.lines.is_empty() || !batch.gaps.is_empty();
            after = batch.through;
            if has_any || is_last || next_heartbeat <= Instant::now() {
                // The right may have been taken away since.
                self.authorise().await?;
                responder.send(self.message(batch)).await?;
                next_heartbeat = Instant::now() + HEARTBEAT;
            }
            if after < until {
                continue;
            }
            if is_last {
                return Ok(());
            }
            is_last = timeout(POLL_INTERVAL, &mut stopping).await.is_ok();
            until = node.observer().log().mark();
        }
    }

    fn beginning(&self) -> u64 {
        let request = self.request.get_ref();
        let by_age = (request.max_age_micros)
            .map(|age| function_log::now().saturating_sub(age.saturating_mul(1000)));
        let log = self.admin.node.observer().log();
        let by_count = (request.tail).map(|count| log.tail(&self.selection, count as usize));
        (by_age.max(by_count).unwrap_or_default()).max(request.after_unix_nanos)
    }

    fn message(&self, batch: function_log::Batch) -> LogBatch {
        LogBatch {
            node: self.admin.node.mesh().node_name().to_owned(),
            lines: batch.lines.iter().map(|line| line.to_message()).collect(),
            gaps: batch.gaps,
            through_unix_nanos: batch.through,
        }
    }
}
