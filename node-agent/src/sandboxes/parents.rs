//! Ties the calls that a sandbox makes to the calls that it is serving, or has lately served.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use corelane_model::Revision;
use corelane_proto::header::CALL_ID;
use corelane_scheduler::CallKey;
use http::HeaderMap;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::common::{
    call::{Call, CallId, Lineage},
    error::CallError,
    headers::trace::{TRACE_PARENT, inherit_trace},
    limits::MAX_DEPTH,
};

/// The calls of one sandbox that may have children.
#[derive(Default)]
pub(crate) struct Parents(Mutex<Calls>);

#[derive(Default)]
struct Calls {
    /// The calls that the sandbox is serving, oldest first.
    running: Vec<Arc<Parent>>,
    /// While it may work after a reply: the call that ended last, and the end of that time.
    window: Option<(Arc<Parent>, CancellationToken)>,
}

struct Parent {
    id: CallId,
    scheduled: CallKey,
    root: CallId,
    depth: u32,
    trace: HeaderMap,
    ended: CancellationToken,
}

/// Keeps a running call among its sandbox's parents.
pub(super) struct ParentGuard {
    parents: Arc<Parents>,
    parent: Arc<Parent>,
    /// Whether its sandbox may work on after it. If not, its end cancels its children.
    has_window: bool,
}

/// Every call that may have made a child: one, unless the sandbox serves several at once.
pub(crate) struct PossibleParents {
    parents: Arc<Parents>,
    calls: Vec<Arc<Parent>>,
}

impl Parents {
    pub(super) fn add(
        self: &Arc<Self>,
        call: &Call,
        scheduled: CallKey,
        has_window: bool,
    ) -> ParentGuard {
        let mut trace = HeaderMap::new();
        inherit_trace(call.request.headers(), &mut trace);
        let parent = Arc::new(Parent {
            id: call.id,
            scheduled,
            root: call.lineage.root,
            depth: call.lineage.depth,
            trace,
            ended: CancellationToken::new(),
        });
        self.0.lock().running.push(parent.clone());
        ParentGuard {
            parents: self.clone(),
            parent,
            has_window,
        }
    }

    /// Cancels the children that it still waits for, since it is about to be frozen.
    pub(super) fn close_window(&self) {
        self.0.lock().close_window();
    }

    /// Returns once it neither serves a call nor may work after one.
    pub(crate) async fn idle(&self) {
        while let Some(end) = self.next_end() {
            end.cancelled().await;
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.next_end().is_none()
    }

    /// How many calls it serves.
    pub(super) fn count(&self) -> usize {
        self.0.lock().running.len()
    }

    fn next_end(&self) -> Option<CancellationToken> {
        let running = self.0.lock().running.last().map(|it| it.ended.clone());
        running.or_else(|| self.window_end())
    }

    fn window_end(&self) -> Option<CancellationToken> {
        (self.0.lock().window.as_ref()).map(|(_, end)| end.clone())
    }

    /// A child with no parent would have no depth, and nobody to end it.
    pub(crate) fn possible_parents(
        self: &Arc<Self>,
        child: &HeaderMap,
    ) -> Result<PossibleParents, CallError> {
        let all = self.0.lock();
        let mut calls = all.running.clone();
        if let Some(named) = child.get(CALL_ID) {
            let named = named.to_str().ok().and_then(CallId::parse);
            calls.retain(|parent| Some(parent.id) == named);
        } else if let Some(trace) = trace_id(child) {
            let is_in_trace = |parent: &Arc<Parent>| trace_id(&parent.trace) == Some(trace);
            if calls.iter().any(is_in_trace) {
                calls.retain(is_in_trace);
            }
        }
        if calls.is_empty() {
            calls.extend(all.window.as_ref().map(|(last, _)| last.clone()));
        }
        let parents = self.clone();
        match calls.iter().map(|parent| parent.depth).min() {
            None => Err(CallError::NoParent),
            Some(depth) if depth >= MAX_DEPTH => Err(CallError::TooDeep),
            Some(_) => Ok(PossibleParents { parents, calls }),
        }
    }
}

impl Calls {
    fn close_window(&mut self) {
        if let Some((_, end)) = self.window.take() {
            end.cancel();
        }
    }
}

impl PossibleParents {
    /// In doubt the child gets the least depth, so that a wrong guess loses no call. It gets no
    /// deadline, since its parent runs on past that.
    pub(crate) fn adopt(&self, child: &mut Call, caller: &Arc<Revision>) {
        let Some(shallowest) = self.calls.iter().min_by_key(|parent| parent.depth) else {
            return;
        };
        let is_running = !shallowest.ended.is_cancelled();
        child.lineage = Lineage {
            root: shallowest.root,
            depth: shallowest.depth + 1,
            parent: is_running.then_some(shallowest.scheduled),
            caller: Some(caller.clone()),
        };
        if self.calls.len() == 1 && (is_running || caller.concurrency <= 1) {
            inherit_trace(&shallowest.trace, child.request.headers_mut());
        }
    }

    /// Returns once all of them have, and the time for work after their replies too.
    pub(crate) async fn ended(&self) {
        for parent in &self.calls {
            parent.ended.cancelled().await;
        }
        if let Some(end) = self.parents.window_end() {
            end.cancelled().await;
        }
    }
}

impl Drop for ParentGuard {
    fn drop(&mut self) {
        let mut all = self.parents.0.lock();
        all.running.retain(|it| !Arc::ptr_eq(it, &self.parent));
        match &mut all.window {
            _ if !self.has_window => all.close_window(),
            Some((last, _)) => *last = self.parent.clone(),
            None => all.window = Some((self.parent.clone(), CancellationToken::new())),
        }
        drop(all);
        self.parent.ended.cancel();
    }
}

/// The second field of `traceparent`, which a function's tracing library keeps.
fn trace_id(headers: &HeaderMap) -> Option<&str> {
    headers.get(TRACE_PARENT)?.to_str().ok()?.split('-').nth(1)
}
