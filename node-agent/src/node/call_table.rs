//! The calls that wait and run on this node.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use corelane_scheduler::{CallKey, Prospect, Request, SandboxId, Usage, spill::Ticket};
use slotmap::SecondaryMap;
use tokio::{sync::oneshot, time::Instant};

use crate::{
    common::{
        call::{CallId, Timings},
        error::CallError,
    },
    mesh::Remote,
    observe::Timeline,
    sandboxes::Instance,
};

pub(super) struct CallTable<S> {
    queued: HashMap<CallKey, (Waiter, VerdictSender<S>)>,
    held: HashMap<Ticket, VerdictSender<S>>,
    running: SecondaryMap<CallKey, Running>,
}

/// A call as it comes to the queue.
pub(crate) struct Arrival<'a> {
    pub(crate) function: &'a str,
    /// The running call that waits for it.
    pub(crate) parent: Option<CallKey>,
    pub(crate) request: Request,
    pub(crate) entry: Entry,
    /// How long it has waited so far, here or on another node.
    pub(crate) age: Duration,
}

/// Why a call comes to the queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Entry {
    Fresh,
    /// No peer has taken it so far.
    Kept,
    /// It has been forwarded once, and goes no further.
    FromPeer,
    /// A peer did not start it. It goes out again only if it cannot run here.
    Returned,
    /// Its sandbox was dead.
    Unsent,
    /// It is a command, for this node alone.
    Exec,
}

/// How a call gives its sandbox back.
pub(crate) struct Release {
    pub(crate) call: CallKey,
    pub(crate) sandbox: SandboxId,
    /// How long the sandbox may still work.
    pub(crate) window: Option<Duration>,
    pub(crate) is_reusable: bool,
    pub(crate) work: Work,
}

#[derive(Clone, Copy)]
pub(crate) enum Work {
    /// With what the sandbox used meanwhile, if that was measured.
    Ran(Option<Usage>),
    /// The function never saw a request, so the time says nothing of it.
    Unrun,
}

/// Where a call waits.
#[derive(Clone, Copy)]
pub(crate) enum Position {
    Queued(CallKey),
    /// In no queue, while peers are asked.
    Held(Ticket),
}

pub(crate) type VerdictSender<S> = oneshot::Sender<Result<Verdict<S>, CallError>>;

/// How a call's wait ends, unless it is refused.
pub(crate) enum Verdict<S> {
    Run(Assignment<S>),
    /// This peer has agreed to take it.
    Forward(Remote),
    /// It was held, and no peer has taken it.
    Keep,
}

/// A sandbox and a core, for one call.
pub(crate) struct Assignment<S> {
    pub(crate) call: CallKey,
    pub(crate) sandbox: SandboxId,
    pub(crate) instance: Arc<Instance<S>>,
    pub(crate) core: Option<u32>,
    /// How many cores it shares with other calls, if it has none to itself.
    pub(crate) shared_cores: Option<usize>,
    pub(crate) timeout: Duration,
    /// How long the sandbox may work after the reply, if at all.
    pub(crate) window: Option<Duration>,
    pub(crate) clock: Clock,
    /// Whether it finds other calls in the sandbox.
    pub(crate) joins: bool,
}

/// Times a call from the moment that it has a sandbox.
#[derive(Clone, Copy)]
pub(crate) struct Clock {
    queue: Duration,
    cold_start: Option<Duration>,
    /// On the scheduler's clock.
    began: Duration,
    /// How long the sandbox had been frozen by then.
    paused_before: Duration,
}

/// Who a call is, and how things stood when it came to the queue.
pub(super) struct Waiter {
    id: CallId,
    function: Arc<str>,
    arrival: Instant,
    from_peer: Option<Duration>,
    prospect: Prospect,
    /// On the scheduler's clock.
    queued_at: Duration,
    /// How long it had waited by then, here or on another node.
    age: Duration,
}

pub(super) struct Running {
    waiter: Waiter,
    pub(super) sandbox: SandboxId,
    pub(super) clock: Clock,
}

impl<S> CallTable<S> {
    pub(super) fn new() -> Self {
        Self {
            queued: HashMap::new(),
            held: HashMap::new(),
            running: SecondaryMap::new(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queued.is_empty() && self.held.is_empty() && self.running.is_empty()
    }

    pub(super) fn queue_length(&self) -> usize {
        self.queued.len()
    }

    pub(super) fn running(&self) -> impl Iterator<Item = &Running> {
        self.running.values()
    }

    pub(super) fn busy_sandboxes(&self) -> BTreeSet<SandboxId> {
        self.running().map(|call| call.sandbox).collect()
    }

    /// The function of a call that is queued.
    pub(super) fn function_of(&self, call: CallKey) -> Option<&Arc<str>> {
        self.queued.get(&call).map(|(waiter, _)| &waiter.function)
    }

    pub(super) fn queue(&mut self, call: CallKey, waiter: Waiter, sender: VerdictSender<S>) {
        self.queued.insert(call, (waiter, sender));
    }

    pub(super) fn hold(&mut self, ticket: Ticket, sender: VerdictSender<S>) {
        self.held.insert(ticket, sender);
    }

    /// Ends a wait in any way but a start here.
    pub(super) fn dismiss(&mut self, position: Position, verdict: Result<Verdict<S>, CallError>) {
        if let Some(sender) = self.end_wait(position) {
            let _ = sender.send(verdict);
        }
    }

    /// `None` if its wait has ended already.
    pub(super) fn end_wait(&mut self, position: Position) -> Option<VerdictSender<S>> {
        match position {
            Position::Queued(call) => self.queued.remove(&call).map(|(_, sender)| sender),
            Position::Held(ticket) => self.held.remove(&ticket),
        }
    }

    /// `assign` gets how long the call has waited in all.
    pub(super) fn start(
        &mut self,
        now: Duration,
        call: CallKey,
        assign: impl FnOnce(Duration) -> Assignment<S>,
    ) {
        let Some((waiter, sender)) = self.queued.remove(&call) else {
            unreachable!("the scheduler runs only calls that are queued");
        };
        let assignment = assign(now - waiter.queued_at + waiter.age);
        let running = Running {
            waiter,
            sandbox: assignment.sandbox,
            clock: assignment.clock,
        };
        self.running.insert(call, running);
        // A caller cancels under the node's lock before it drops its end.
        let _ = sender.send(Ok(Verdict::Run(assignment)));
    }

    /// Says whether it was running.
    pub(super) fn finish(&mut self, call: CallKey) -> bool {
        self.running.remove(call).is_some()
    }
}

impl Waiter {
    pub(super) fn new(now: Duration, age: Duration, call: &Timeline, prospect: Prospect) -> Self {
        Self {
            id: call.id,
            function: call.function.clone(),
            arrival: call.arrival,
            from_peer: call.from_peer,
            prospect,
            queued_at: now,
            age,
        }
    }
}

impl Running {
    /// As it was when the call came to the queue.
    pub(super) fn timeline(&self) -> Timeline {
        let call = &self.waiter;
        let mut timeline = Timeline::new(call.id, call.arrival);
        timeline.function = call.function.clone();
        (timeline.from_peer, timeline.prospect) = (call.from_peer, Some(call.prospect));
        timeline
    }
}

impl Clock {
    /// `waited` includes the cold start. `paused` is how long the sandbox has been frozen by `now`.
    pub(super) fn start(
        now: Duration,
        waited: Duration,
        cold_start: Option<Duration>,
        paused: Duration,
    ) -> Self {
        Self {
            queue: waited.saturating_sub(cold_start.unwrap_or_default()),
            cold_start,
            began: now,
            paused_before: paused,
        }
    }

    pub(crate) fn began(&self) -> Duration {
        self.began
    }

    pub(crate) fn has_queued(&self) -> bool {
        !self.queue.is_zero()
    }

    pub(crate) fn cold_start(&self) -> Option<Duration> {
        self.cold_start
    }

    pub(crate) fn timings(&self, now: Duration, paused: Duration) -> Timings {
        let paused = paused.saturating_sub(self.paused_before);
        Timings {
            queue: self.queue,
            cold_start: self.cold_start,
            run: now.saturating_sub(self.began + paused),
            paused,
        }
    }

    /// Counts the time `so_far` as time in the queue.
    pub(crate) fn restart(&mut self, so_far: Timings) {
        self.queue += so_far.run + so_far.paused;
        self.began += so_far.run + so_far.paused;
        self.paused_before += so_far.paused;
    }
}
