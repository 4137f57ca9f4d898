//! The `Exec` service: who may run a command, for how long, and the record of it.

mod relay;

use std::time::Duration;

use corelane_auth::Right;
use corelane_proto::{ExecInput, ExecOutput, ExecStart, exec_input::Input, exec_server::Exec};
use tokio::time::{sleep, timeout};
use tonic::{Request, Response, Status, Streaming};

use super::{
    admin::{Sender, Service},
    streams::{Answer, HEARTBEAT, Responder, Streams},
};
use crate::{
    calls::ExecSession,
    common::{
        call::{CallId, check_function, namespace_of},
        error::CallError,
        limits::STALL_TIMEOUT,
        phase::Phase,
    },
    ingress::dialect::grpc::status,
};

const COMMANDS_PER_NAMESPACE: usize = 4;
const COMMANDS_PER_NODE: usize = 16;
const MAX_TIME: Duration = Duration::from_hours(1);
/// How often a running command's right is looked up again.
const REVIEW_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct ExecService {
    admin: Service,
    commands: Streams,
}

impl ExecService {
    /// It bounds a command line. No message is read before its sender is known.
    pub(super) const MAX_MESSAGE_BYTES: usize = 128 << 10;

    pub(super) fn new(admin: Service) -> Self {
        let what = "commands running";
        let commands = Streams::new(what, COMMANDS_PER_NAMESPACE, COMMANDS_PER_NODE);
        Self { admin, commands }
    }
}

#[tonic::async_trait]
impl Exec for ExecService {
    type RunStream = Answer<ExecOutput>;

    async fn run(
        &self,
        request: Request<Streaming<ExecInput>>,
    ) -> Result<Response<Self::RunStream>, Status> {
        let refuse = |error| status(&error);
        let (access, sender) = (&self.admin.access, Sender::of(&request)?.clone());
        let Sender(head, client) = &sender;
        let user = access
            .identify(head, client.channel())
            .await
            .map_err(refuse)?;
        let mut input = request.into_inner();
        let start = receive_start(&mut input).await?;
        let limit = check(&start).map_err(refuse)?;

        let (function, from) = (start.function.clone(), client.channel().remote().ip());
        if let Err(error) = sender.check(access, Right::exec(&function)).await {
            tracing::warn!(function, user, %from, "exec refused");
            return Err(refuse(error));
        }
        ExecSession::check(&self.admin.node, &function).map_err(refuse)?;
        self.commands.answer(namespace_of(&function), |responder| {
            let (admin, id, command) = (self.admin.clone(), CallId::new(), &start.command);
            tracing::info!(exec = %id, function, user, %from, ?command, "exec began");
            let record = Record {
                id,
                outcome: "the caller has gone".to_owned(),
            };
            async move {
                let ended = within_limits(&admin, &sender, limit, &start, input, &responder).await;
                record.close(&ended);
                relay::send_exit_code(&responder, ended?).await
            }
        })
    }
}

async fn receive_start(input: &mut Streaming<ExecInput>) -> Result<ExecStart, Status> {
    let first = timeout(STALL_TIMEOUT, input.message()).await;
    match first.unwrap_or(Ok(None))?.and_then(|first| first.input) {
        Some(Input::Start(start)) => Ok(start),
        _ => Err(Status::invalid_argument("send `start` first")),
    }
}

/// Gives its time limit.
fn check(start: &ExecStart) -> Result<Duration, CallError> {
    check_function(&start.function)?;
    if start.command.is_empty() || start.command.iter().any(|word| word.contains('\0')) {
        let cause = "a command needs a program, and can hold no NUL byte";
        return Err(CallError::malformed(cause));
    }
    let limit = start.timeout_micros.map_or(MAX_TIME, Duration::from_micros);
    match limit <= MAX_TIME {
        true => Ok(limit),
        false => Err(CallError::malformed("a command may take an hour at most")),
    }
}

/// Gives the exit code. However it ends, the sandbox goes with it.
async fn within_limits(
    admin: &Service,
    sender: &Sender,
    limit: Duration,
    start: &ExecStart,
    input: Streaming<ExecInput>,
    responder: &Responder<ExecOutput>,
) -> Result<u32, Status> {
    let node = &admin.node;
    let work = async {
        let session = ExecSession::open(node, &start.function).await;
        let session = session.map_err(|error| status(&error))?;
        relay::run(session.sandbox().inner(), start, input, responder).await
    };
    let heartbeats = async {
        loop {
            sleep(HEARTBEAT).await;
            responder.send(ExecOutput::default()).await?;
        }
    };
    let mut phase = node.phase();
    tokio::select! {
        code = work => code,
        gone = heartbeats => gone,
        // With no details, since they would say that nothing was started.
        cause = until_revoked(admin, sender, &start.function) => {
            Err(Status::new(cause.codes().0, format!("the command was ended: {cause}")))
        }
        () = sleep(limit) => Err(Status::deadline_exceeded(format!(
            "the command did not end within {limit:?}"
        ))),
        // A forgotten shell must not hold up an upgrade.
        () = Phase::reached(&mut phase, Phase::Draining) => Err(Status::aborted(
            "the command was ended, because the node is shutting down"
        )),
    }
}

/// Waits until the right, its credential or the function is gone.
async fn until_revoked(admin: &Service, sender: &Sender, function: &str) -> CallError {
    loop {
        sleep(REVIEW_INTERVAL).await;
        let right = sender.check(&admin.access, Right::exec(function)).await;
        if let Err(cause) = right.and_then(|()| ExecSession::check(&admin.node, function)) {
            return cause;
        }
    }
}

/// Logs the end of a command, even of one whose task is dropped.
struct Record {
    id: CallId,
    outcome: String,
}

impl Record {
    fn close(mut self, ended: &Result<u32, Status>) {
        self.outcome = match ended {
            Ok(code) => format!("exit code {code}"),
            Err(status) => status.message().to_owned(),
        };
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        tracing::info!(exec = %self.id, outcome = self.outcome, "exec ended");
    }
}
