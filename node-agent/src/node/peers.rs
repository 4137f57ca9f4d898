//! The node as it deals with other agents.

use std::net::SocketAddr;

use corelane_proto::{
    control::Membership,
    mesh::{Function, Offers},
};
use corelane_scheduler::spill::{Answer, Mode};

use super::{Node, forwarding::Exchange};
use crate::{
    common::phase::Phase,
    mesh::{self, Directory, Remote},
    sandboxes::{Containerd, Runtime},
};

pub(crate) struct Peers<'a, R: Runtime>(pub(super) &'a Node<R>);

impl<R: Runtime> Peers<'_, R> {
    /// Changes who the peers are.
    pub(crate) fn edit_directory(&self, edit: impl FnOnce(&mut Directory)) {
        self.0.update(|state| state.forwarding.edit_directory(edit));
    }

    pub(crate) fn addresses(&self) -> Vec<String> {
        self.0.lock().forwarding.directory().addresses()
    }

    /// Whether the node forwards all that it can.
    pub(crate) fn is_leaving(&self) -> bool {
        let state = self.0.lock();
        state.forwarding.mode(state.readiness.phase()) == Mode::Leaving
    }

    /// Names the pools that serve a function which this node does not.
    pub(crate) fn set_elsewhere(self, function: &str, pools: Vec<String>) {
        self.0.lock().forwarding.set_elsewhere(function, pools);
    }

    pub(super) async fn offer(self, exchange: Exchange) {
        let Exchange { id, peer, offers } = exchange;
        let answer = self.0.mesh().exchange(&peer, offers).await;
        self.0.update(|state| {
            (state.forwarding).handle_answer(state.now(), &mut state.scheduler, id, answer);
        });
    }

    /// Finds a peer for a call that cannot run here, and that no offer has placed.
    pub(crate) async fn last_resort(self, function: &str) -> Option<Remote> {
        let groups = {
            let state = self.0.lock();
            state.forwarding.last_resorts(&state.functions, function)
        };
        for peers in groups {
            if let Some(peer) = self.0.mesh().locate(function, peers).await {
                return Some(peer);
            }
        }
        None
    }

    pub(crate) fn avoid(self, peer: &Remote) {
        (self.0).update(|state| state.forwarding.avoid(state.now(), peer));
    }

    pub(crate) fn consider(self, offers: &Offers) -> Answer {
        self.0.update(|state| {
            let now = state.now();
            (state.forwarding).consider(now, &mut state.scheduler, &state.functions, offers)
        })
    }

    /// Whether the node would take a call that has nowhere else to go.
    pub(crate) fn would_serve(self, function: &Function) -> bool {
        let state = self.0.lock();
        let is_open = (Phase::Warming..Phase::Closing).contains(&state.readiness.phase());
        is_open && state.forwarding.serves(&state.functions, function)
    }
}

impl Peers<'_, Containerd> {
    pub(crate) async fn follow_membership(self, change: Membership) {
        self.edit_directory(|it| it.apply(change));
        let addresses = self.addresses();
        let addresses = addresses.iter().filter_map(|it| it.parse().ok());
        self.close_to_functions(addresses.collect()).await;
    }

    pub(crate) async fn join_standalone(self, peers: &[String], own: SocketAddr) {
        let (joined, addresses) = mesh::find_peers(peers, own).await;
        self.edit_directory(|it| *it = joined);
        self.close_to_functions(addresses).await;
    }

    /// Closes other agents to functions, on whatever port they listen.
    async fn close_to_functions(self, peers: Vec<SocketAddr>) {
        if let Err(error) = self.0.runtime().close_peers(peers).await {
            tracing::error!("cannot close other agents to functions: {error}");
        }
    }
}
