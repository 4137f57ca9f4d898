//! The programs' own log, and the `/metrics` page of the agent and the operator.
//!
//! No metric is registered. Each program keeps plain numbers, and names them when it is scraped.

mod histogram;
pub mod logging;
mod page;
#[cfg(test)]
mod tests;

pub use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;

pub use self::{
    histogram::Histogram,
    page::{Page, Total, Value, render},
};
