//! What a node learns of each revision's calls. It outlasts a change of strategy.

pub(crate) mod durations;
pub(crate) mod history;
pub(crate) mod profile;
pub(crate) mod share;
pub(crate) mod waits;
pub(crate) mod window;

use serde::{Deserialize, Serialize};

use self::profile::ClassEstimates;
use crate::Nanos;

/// What is known of one revision, in a form that another scheduler can take over.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Estimates {
    /// What the five policies go by, oldest first.
    pub(crate) recent: Vec<Nanos>,
    pub(crate) cold_start: Option<Nanos>,
    pub(crate) classes: Vec<ClassEstimates>,
}
