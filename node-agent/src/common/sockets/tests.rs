use std::net::SocketAddr;

use proptest::prelude::*;
use tokio::net::{TcpListener, TcpStream};

use super::{is_root, owner};

#[tokio::test]
async fn a_socket_is_its_owners_only_while_it_is_open() {
    let are_root = nix::unistd::geteuid().is_root();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = listener.local_addr().unwrap();
    let stream = TcpStream::connect(server).await.unwrap();
    let (_accepted, client) = listener.accept().await.unwrap();
    assert_eq!(is_root(server, None).await, are_root);
    assert_eq!(is_root(client, Some(server)).await, are_root);
    drop(stream);
    assert!(!is_root(client, Some(server)).await);
}

fn as_listed(address: SocketAddr) -> String {
    let bytes = match address {
        SocketAddr::V4(address) => address.ip().octets().to_vec(),
        SocketAddr::V6(address) => address.ip().octets().to_vec(),
    };
    let words = bytes.as_chunks().0.iter();
    let words: String = (words.map(|word| format!("{:08X}", u32::from_ne_bytes(*word)))).collect();
    format!("{words}:{:04X}", address.port())
}

proptest! {
    #![proptest_config(corelane_fuzz::seeded!())]

    #[test]
    fn a_row_gives_the_owner_of_its_own_end(near: SocketAddr, far: SocketAddr, uid: u32, junk in "\\PC{0,40}") {
        let row = |local: &str| format!("7: {local} {} 01 0:0 0:0 0 {uid} 0 99 1", as_listed(far));
        let listed = row(&as_listed(near));
        prop_assert_eq!(owner(&listed, near, Some(far)), Some(uid));
        prop_assert_eq!(owner(&listed, far, Some(near)), None);
        prop_assert_eq!(owner(&listed, near, None), None);
        prop_assert_eq!(owner(&row(&junk), near, Some(far)), None);
    }
}
