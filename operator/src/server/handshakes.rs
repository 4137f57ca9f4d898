//! Accepts connections with whichever certificate is current.

use std::{convert::Infallible, io, time::Duration};

use tokio::{
    net::{TcpListener, TcpStream},
    sync::mpsc,
    time::{sleep, timeout},
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use crate::certificates::Certificates;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

pub(super) async fn accept(
    listener: TcpListener,
    certificates: &Certificates,
    opened: mpsc::Sender<io::Result<TlsStream<TcpStream>>>,
) -> Infallible {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(ACCEPT_RETRY).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let handshake = TlsAcceptor::from(certificates.serving()).accept(stream);
        let opened = opened.clone();
        tokio::spawn(async move {
            if let Ok(Ok(stream)) = timeout(HANDSHAKE_TIMEOUT, handshake).await {
                let _ = opened.send(Ok(stream)).await;
            }
        });
    }
}
