//! Reaching into sandboxes' network namespaces.

use std::{
    fs::{self, File},
    io, mem,
    sync::{Arc, mpsc},
    thread,
};

use nix::sched::{CloneFlags, setns};
use parking_lot::Mutex;
use tokio::{net::TcpSocket, sync::oneshot};

use crate::{
    Result,
    error::Context,
    program::IP,
    threads::{blocking, on_own_thread},
};

/// For our end of each connection, whose memory is ours. The kernel doubles it, and would
/// otherwise grow it to 32Mi, which loopback has no use for. Accepted sockets inherit it.
const BUFFER_BYTES: u32 = 192 << 10;

#[derive(Clone)]
pub(crate) struct Netns(Arc<File>);

impl Netns {
    pub(crate) fn of_process(pid: u32) -> io::Result<Self> {
        let path = format!("/proc/{pid}/ns/net");
        let theirs = fs::read_link(&path)?;
        // Under another runtime it may be no sandbox's, and we must not dial or rewire it.
        for owner in ["thread-self", "1"] {
            if fs::read_link(format!("/proc/{owner}/ns/net")).is_ok_and(|it| it == theirs) {
                return Err(io::Error::other("it has none of its own"));
            }
        }
        Self::open(&path)
    }

    fn open(path: &str) -> io::Result<Self> {
        Ok(Self(Arc::new(File::open(path)?)))
    }

    /// runc does this itself, and other runtimes may not.
    pub(crate) async fn raise_loopback(self) -> Result<()> {
        let raise = move || {
            self.enter().context("enter the sandbox's network")?;
            IP.run(&["link", "set", "lo", "up"], "")
        };
        blocking(move || on_own_thread(raise)).await
    }

    /// Moves the calling thread, which must be one that nothing else uses.
    pub(crate) fn enter(&self) -> io::Result<()> {
        Ok(setns(&self.0, CloneFlags::CLONE_NEWNET)?)
    }
}

type SocketRequest = (Netns, oneshot::Sender<io::Result<TcpSocket>>);
type PendingSocket = oneshot::Receiver<io::Result<TcpSocket>>;

/// A thread that makes sockets. Each stays in the namespace where it was made,
/// whichever thread then uses it.
#[derive(Clone)]
pub(crate) struct SocketMaker(mpsc::Sender<SocketRequest>);

impl SocketMaker {
    pub(crate) fn start() -> io::Result<Self> {
        let home = Netns::open("/proc/thread-self/ns/net")?;
        let (sender, requests) = mpsc::channel::<SocketRequest>();
        let thread = thread::Builder::new().name("sandbox-sockets".to_owned());
        thread.spawn(move || {
            for (netns, reply) in requests {
                let _ = reply.send(netns.enter().and_then(|()| new_socket()));
                // Staying would keep the namespace alive after its sandbox.
                let _ = home.enter();
            }
        })?;
        Ok(Self(sender))
    }

    pub(crate) fn supply(&self, netns: Netns) -> SocketSupply {
        SocketSupply {
            ready: Mutex::new(self.request(&netns)),
            maker: self.clone(),
            netns,
        }
    }

    fn request(&self, netns: &Netns) -> PendingSocket {
        let (reply, socket) = oneshot::channel();
        // If the thread is gone, so is `reply`.
        let _ = self.0.send((netns.clone(), reply));
        socket
    }
}

/// Sockets in one namespace. One is made ahead, so that a call waits for no thread.
pub(crate) struct SocketSupply {
    maker: SocketMaker,
    netns: Netns,
    ready: Mutex<PendingSocket>,
}

impl SocketSupply {
    pub(crate) async fn take(&self) -> io::Result<TcpSocket> {
        let next = self.maker.request(&self.netns);
        let ready = mem::replace(&mut *self.ready.lock(), next);
        ready.await.map_err(io::Error::other)?
    }
}

fn new_socket() -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_nodelay(true)?;
    socket.set_recv_buffer_size(BUFFER_BYTES)?;
    socket.set_send_buffer_size(BUFFER_BYTES)?;
    Ok(socket)
}
