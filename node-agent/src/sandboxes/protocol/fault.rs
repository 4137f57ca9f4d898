//! The ways in which an exchange with a function goes wrong.

use super::function_error::FunctionError;
use crate::common::{call::Call, error::CallError};

/// Why a call got no whole reply.
pub enum Fault {
    /// None of the request was written, so it may go to another sandbox.
    Unsent(Box<Call>),
    /// The request does not suit the protocol. The sandbox never saw it.
    Unfit(CallError),
    /// The function broke off, for a reason that has yet to be found.
    Broken(String),
    /// The function reported an error in place of the rest of its reply.
    Reported(FunctionError),
    /// We are ending the call.
    Aborted(CallError),
}

impl From<hyper::Error> for Fault {
    fn from(error: hyper::Error) -> Self {
        let cause = std::error::Error::source(&error).unwrap_or(&error);
        Self::Broken(cause.to_string())
    }
}
