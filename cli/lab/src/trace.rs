//! Reads and writes traces: our own format, and Azure's of 2019 and 2021.

mod arrivals;
mod azure2019;
mod azure2021;
mod builder;
mod native;
mod options;
#[cfg(test)]
mod tests;

use std::path::Path;

pub use native::write;
pub use options::Options;

use crate::table::Table;
use crate::text::counted;
use crate::{InputError, Source, Workload};

pub fn read(path: &Path, options: &Options) -> Result<Workload, InputError> {
    parse(&Source::read(path)?, options)
}

/// The header tells the format.
pub fn parse(source: &Source, options: &Options) -> Result<Workload, InputError> {
    let layouts = [native::LAYOUT, azure2021::LAYOUT, azure2019::LAYOUT];
    let table = Table::open(source, &layouts)?;
    let builder = match table.header.layout {
        native::LAYOUT => native::read(source, &table)?,
        azure2021::LAYOUT => azure2021::read(source, &table)?,
        _ => azure2019::read(source, &table, options)?,
    };
    let mut workload = builder.finish(source, options)?;
    workload.description = format!(
        "a trace of {} to {}{}",
        counted(workload.calls().count(), "call"),
        counted(workload.functions.len(), "function"),
        workload.description,
    );
    Ok(workload)
}
