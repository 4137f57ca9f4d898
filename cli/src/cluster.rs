//! The API server that a kubeconfig names. Its credential goes nowhere else.

mod account;
mod api;
mod connection;
mod installation;
mod kubeconfig;
mod pods;
mod shell;

pub(crate) use self::{
    account::{Account, Purpose, Token},
    api::{Cluster, status_of},
    installation::Installation,
    kubeconfig::Kubeconfig,
    pods::{AgentPod, AgentPods, is_ready},
};
