use crate::limits::{MAX_CALLS, MAX_DAYS, MAX_REPETITIONS};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BurstError {
    #[error("the burst has no calls; raise the intensity, the cores or the window")]
    Empty,
    #[error("the burst is over the limit of {MAX_CALLS} calls")]
    TooManyCalls,
    #[error("the repetitions must number from 1 to {MAX_REPETITIONS}")]
    Repetitions,
    #[error("the window is over the limit of {MAX_DAYS} days")]
    WindowTooLong,
    #[error("every function of the mix has a weight of 0")]
    NoWeight,
    #[error("the weight of {0:?} must be a number from 0 to 1e12")]
    BadWeight(String),
    #[error("the mix has {0:?} twice")]
    Repeated(String),
    #[error("the mix has no function {name:?}; it has {known}")]
    Unknown { name: String, known: String },
}
