//! One call's life, from the queue to its record. Start with `life.rs`, which tells all of it.

mod exec;
mod life;
mod queued;
mod reply;

pub(crate) use self::{
    exec::ExecSession,
    life::{invoke, invoke_for_peer, turn_away},
};
