//! Keeps a call on one thread.
//!
//! hyper hands requests and bodies over through channels, so a task that drives both ends keeps
//! waking itself. tokio takes that for a yield, and rouses another worker to take the task over.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering},
    },
    task::{Context, Poll, Wake, Waker},
};

use futures::task::AtomicWaker;

/// After this many polls in a row, other tasks get their turn.
const MAX_POLLS: usize = 4;
const WAITING: u8 = 0;
const POLLING: u8 = 1;
const WOKEN: u8 = 2;

/// Polls its future again at once if that was woken while it was being polled.
pub(crate) struct Inline<F> {
    future: F,
    relay: Arc<Relay>,
    waker: Waker,
}

impl<F> Inline<F> {
    pub(crate) fn new(future: F) -> Self {
        let relay = Arc::new(Relay::default());
        Self {
            future,
            waker: relay.clone().into(),
            relay,
        }
    }
}

impl<F: Future + Unpin> Future for Inline<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let Self {
            future,
            relay,
            waker,
        } = self.get_mut();
        relay.task.register(context.waker());
        for _ in 0..MAX_POLLS {
            relay.state.swap(POLLING, Ordering::AcqRel);
            let outcome = Pin::new(&mut *future).poll(&mut Context::from_waker(waker));
            if outcome.is_ready() || relay.state.swap(WAITING, Ordering::AcqRel) == POLLING {
                return outcome;
            }
        }
        context.waker().wake_by_ref();
        Poll::Pending
    }
}

#[derive(Default)]
struct Relay {
    task: AtomicWaker,
    state: AtomicU8,
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.swap(WOKEN, Ordering::AcqRel) == WAITING {
            self.task.wake();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use futures::{FutureExt, channel::oneshot};

    use super::*;

    fn waking_itself(mut times: usize) -> impl Future<Output = ()> + Unpin {
        poll_fn(move |context| {
            context.waker().wake_by_ref();
            times = times.wrapping_sub(1);
            if times == usize::MAX {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
    }

    #[test]
    fn a_few_wakes_of_its_own_take_one_poll() {
        let outcome = Inline::new(waking_itself(MAX_POLLS - 1)).now_or_never();
        assert_eq!(outcome, Some(()));
    }

    #[tokio::test]
    async fn more_let_others_run_and_are_not_lost() {
        let mut future = Inline::new(waking_itself(10 * MAX_POLLS));
        assert_eq!((&mut future).now_or_never(), None);
        future.await;
    }

    #[tokio::test]
    async fn a_wake_from_elsewhere_reaches_the_task_that_polled_last() {
        let (sender, receiver) = oneshot::channel();
        let mut future = Inline::new(receiver);
        assert_eq!((&mut future).now_or_never(), None);
        let task = tokio::spawn(future);
        tokio::task::yield_now().await;
        assert_eq!(sender.send(7), Ok(()));
        assert_eq!(task.await.ok(), Some(Ok(7)));
    }
}
