use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket},
    time::Duration,
};

use tokio::net::{TcpListener, TcpStream};

const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// A port at every address, of whichever family a pod has. IPv6's wildcard takes IPv4 too.
pub fn everywhere(port: u16) -> SocketAddr {
    match UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0)) {
        Ok(_) => (Ipv6Addr::UNSPECIFIED, port).into(),
        Err(_) => (Ipv4Addr::UNSPECIFIED, port).into(),
    }
}

/// Waits out failures, such as a lack of descriptors. It is safe to cancel.
pub async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        if let Ok((stream, remote)) = listener.accept().await {
            let _ = stream.set_nodelay(true);
            return (stream, remote);
        }
        tokio::time::sleep(ACCEPT_RETRY).await;
    }
}
