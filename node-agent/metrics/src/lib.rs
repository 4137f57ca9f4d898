//! Writes the `/metrics` page of the agent and the operator.
//!
//! Nothing is registered. Each program keeps plain numbers, and names them when it is scraped.

mod histogram;
mod page;
#[cfg(test)]
mod tests;

pub use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;

pub use self::{
    histogram::Histogram,
    page::{Page, Total, Value, render},
};
