//! A sandbox that is ready for calls.

use std::{sync::Arc, time::Duration};

use corelane_crds::{ContainerRuntime, NodePolicy, Revision};
use corelane_sandbox::Sandbox;
use parking_lot::Mutex;
use tokio::time::timeout;

use super::meter::Meter;
use crate::{
    call::{Call, Head},
    error::{CallError, Root},
    function_log::RevisionLog,
    protocol::{Endpoint, Fault, ReplyBody},
};

/// A crashing function may close its sockets a moment before it exits.
const EXIT_GRACE: Duration = Duration::from_secs(1);

pub(super) struct Instance {
    pub(super) sandbox: Arc<Sandbox>,
    pub(super) key: Arc<str>,
    pub(super) revision: Arc<Revision>,
    pub(super) endpoint: Endpoint,
    pub(super) root: Root,
    pub(super) runtime: Option<ContainerRuntime>,
    pub(super) meter: Mutex<Meter>,
    pub(super) log: Arc<RevisionLog>,
}

impl Instance {
    pub(super) async fn send(
        &self,
        call: Call,
        timeout: Duration,
    ) -> Result<(Head, ReplyBody), Fault> {
        if self.sandbox.wake().await.is_err() {
            return Err(Fault::Unsent(Box::new(call)));
        }
        self.sandbox.switch_log(self.log.for_call(Some(call.id)));
        match self.endpoint.send(call, timeout).await? {
            (head, _) if head.status.is_informational() => {
                Err(Fault::Broken("it tried to switch protocols".to_owned()))
            }
            reply => Ok(reply),
        }
    }

    /// Whether it would get another user or runtime if it started now, or not start at all.
    pub(super) fn is_outdated(&self, policy: &NodePolicy) -> bool {
        let is_allowed = policy.allow_root.contains(&self.revision.namespace);
        let wrong_root = match is_allowed {
            true => Root::Denied,
            false => Root::Granted,
        };
        self.root == wrong_root || self.runtime != policy.runtime || !policy.admits(&self.revision)
    }

    /// Ends a sandbox whose reply broke off, and says whether it would have lived on.
    pub(super) async fn end(&self) -> bool {
        let lived_on = timeout(EXIT_GRACE, self.sandbox.stopped()).await.is_err();
        self.sandbox.kill().await;
        lived_on
    }

    /// Works out why its reply broke off. This waits for containerd, so hold no core meanwhile.
    pub(super) async fn diagnose(&self, symptom: String, lived_on: bool) -> CallError {
        let exit = self.sandbox.exited().await;
        if exit.out_of_memory {
            CallError::OutOfMemory(self.revision.memory)
        } else if lived_on && exit.is_sigkill() {
            CallError::BadReply(symptom)
        } else {
            CallError::Crashed(exit.code, self.root)
        }
    }
}
