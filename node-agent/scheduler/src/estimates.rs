//! What a node has learned of one revision, in a form that another can take over.

pub(crate) mod durations;
pub(crate) mod history;
pub(crate) mod profile;
pub(crate) mod share;
pub(crate) mod window;

use serde::{Deserialize, Serialize};

use crate::Nanos;
use crate::estimates::share::Share;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Estimates {
    /// What the five policies go by, oldest first.
    pub(crate) recent: Vec<Nanos>,
    pub(crate) cold_start: Option<Nanos>,
    pub(crate) classes: Vec<ClassEstimates>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ClassEstimates {
    pub(crate) route: Option<u64>,
    pub(crate) size: u32,
    pub(crate) share: Share,
    /// Oldest first.
    pub(crate) durations: Vec<Nanos>,
}
