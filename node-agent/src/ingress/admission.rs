//! The steps that every dialect takes with a call: ask whether it may come in, and only then read it.

use bytes::Bytes;
use corelane_model::Revision;
use http::{HeaderMap, request::Parts};
use tokio::{sync::watch, time::Instant};

use super::{
    access::{Access, AdmittedBy},
    client::Client,
    upload::Upload,
};
use crate::common::{
    buffers::Buffers,
    call::{Call, CallId, Delivery, FunctionRequest},
    error::CallError,
    phase::Phase,
};

/// Who makes a call.
#[derive(Clone, Copy)]
pub(super) struct Caller<'a> {
    pub(super) client: &'a Client,
    /// The function whose sandbox it is, at the outbound port.
    pub(super) function: Option<&'a Revision>,
}

/// Of one call.
pub(super) struct Admission<'a> {
    id: CallId,
    caller: Caller<'a>,
    access: &'a Access,
    buffers: &'a Buffers,
    phase: &'a watch::Receiver<Phase>,
    /// Empty until the request has named it.
    function: String,
}

impl<'a> Admission<'a> {
    pub(super) fn new(
        id: CallId,
        caller: Caller<'a>,
        access: &'a Access,
        buffers: &'a Buffers,
        phase: &'a watch::Receiver<Phase>,
    ) -> Self {
        Self {
            id,
            caller,
            access,
            buffers,
            phase,
            function: String::new(),
        }
    }

    /// Names the function, which pays for the upload and has any refusal counted against it.
    pub(super) async fn admit(
        &mut self,
        head: &Parts,
        function: String,
    ) -> Result<AdmittedBy, CallError> {
        self.function = function;
        self.check(head, &self.function).await
    }

    /// For a request that does not name its function before its body has been read.
    pub(super) async fn check_credential(&self, head: &Parts) -> Result<(), CallError> {
        self.access
            .check(head, self.caller.client.channel(), None)
            .await
    }

    /// For a function that the body names, if that is not the one admitted so far.
    pub(super) async fn readmit(
        &mut self,
        head: &Parts,
        function: String,
    ) -> Result<(), CallError> {
        if self.function.is_empty() || function != self.function {
            self.check(head, &function).await?;
            self.function = function;
        }
        Ok(())
    }

    async fn check(&self, head: &Parts, function: &str) -> Result<AdmittedBy, CallError> {
        if let Some(caller) = self.caller.function {
            self.access.admit_child(caller, function).await?;
            return Ok(AdmittedBy::Other);
        }
        match self
            .access
            .admit(head, self.caller.client.channel(), function)
            .await
        {
            // A node with no configuration cannot know which functions are public.
            Err(CallError::Refused(_)) if *self.phase.borrow() == Phase::Unconfigured => {
                Err(CallError::NotReady)
            }
            admitted => admitted.inspect(|_| self.caller.client.note_admitted()),
        }
    }

    /// Keeps any token for us from the function.
    pub(super) fn withhold(&self, headers: &mut HeaderMap, admitted_by: AdmittedBy) {
        self.access.withhold(headers, admitted_by);
    }

    pub(super) fn receive(
        &self,
        upload: Upload,
        limit: usize,
        deadline: Option<Instant>,
    ) -> impl Future<Output = Result<Bytes, CallError>> {
        upload.receive(limit, &self.function, deadline, self.buffers)
    }

    pub(super) fn finish(
        &mut self,
        request: FunctionRequest,
        deadline: Option<Instant>,
        delivery: Delivery,
    ) -> Result<Box<Call>, CallError> {
        Call::new(
            self.id,
            std::mem::take(&mut self.function),
            request,
            deadline,
            delivery,
        )
    }

    pub(super) fn function(&self) -> &str {
        &self.function
    }

    pub(super) fn client(&self) -> &Client {
        self.caller.client
    }

    pub(super) fn buffers(&self) -> &Buffers {
        self.buffers
    }
}
