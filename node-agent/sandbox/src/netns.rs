//! Reaching into sandboxes' network namespaces.

use std::{
    fs::File,
    io,
    sync::{Arc, mpsc},
    thread,
};

use nix::sched::{CloneFlags, setns};
use tokio::{net::TcpSocket, sync::oneshot};

#[derive(Clone)]
pub(crate) struct Netns(Arc<File>);

impl Netns {
    pub(crate) fn of_process(pid: u32) -> io::Result<Self> {
        Self::open(&format!("/proc/{pid}/ns/net"))
    }

    fn open(path: &str) -> io::Result<Self> {
        Ok(Self(Arc::new(File::open(path)?)))
    }

    /// Moves the calling thread, which must be one that nothing else uses.
    pub(crate) fn enter(&self) -> io::Result<()> {
        Ok(setns(&self.0, CloneFlags::CLONE_NEWNET)?)
    }
}

type Order = (Netns, oneshot::Sender<io::Result<TcpSocket>>);

/// A thread that makes sockets. Each stays in the namespace where it was made,
/// whichever thread then uses it.
#[derive(Clone)]
pub(crate) struct SocketMaker(mpsc::Sender<Order>);

impl SocketMaker {
    pub(crate) fn start() -> io::Result<Self> {
        let home = Netns::open("/proc/thread-self/ns/net")?;
        let (sender, orders) = mpsc::channel::<Order>();
        let thread = thread::Builder::new().name("sandbox-sockets".to_owned());
        thread.spawn(move || {
            for (netns, reply) in orders {
                let _ = reply.send(netns.enter().and_then(|()| TcpSocket::new_v4()));
                // Staying would keep the namespace alive after its sandbox.
                let _ = home.enter();
            }
        })?;
        Ok(Self(sender))
    }

    pub(crate) async fn tcp(&self, netns: &Netns) -> io::Result<TcpSocket> {
        let (reply, socket) = oneshot::channel();
        // If the thread is gone, so is `reply`.
        let _ = self.0.send((netns.clone(), reply));
        socket.await.map_err(io::Error::other)?
    }
}
