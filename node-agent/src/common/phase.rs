//! A node's life, from its first configuration to its stop.

use tokio::sync::watch;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Unconfigured,
    /// Takes calls, but its `minWarm` sandboxes are still starting, or runc can start none.
    Warming,
    /// Functions that warm later do not undo this, or each would take every node out of service.
    Ready,
    /// Unready, but it still takes calls, and forwards them to peers if it can.
    Draining,
    /// Its port is closed.
    Closing,
    Stopped,
}

impl Phase {
    /// Waits for `goal` or any later phase.
    pub(crate) async fn reached(phase: &mut watch::Receiver<Self>, goal: Self) {
        let _ = phase.wait_for(|now| *now >= goal).await;
    }
}
