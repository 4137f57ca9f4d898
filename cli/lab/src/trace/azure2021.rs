//! Azure Functions, 2021: one call a row, with the time that it ended.

use super::arrivals::Arrivals;
use super::builder::Builder;
use crate::table::{Layout, Table};
use crate::{Call, InputError, Source};

pub(super) const LAYOUT: Layout = &["app", "func", "end_timestamp", "duration"];

pub(super) fn read(source: &Source, table: &Table) -> Result<Builder, InputError> {
    let app = table.required("app")?;
    let function = table.required("func")?;
    let mut ends = Arrivals::new(table.required("end_timestamp")?);
    let duration = table.required("duration")?;

    let mut builder = Builder::default();
    table.for_each_row(|row| {
        let name = [row.name(&app)?, row.name(&function)?].join("/");
        let duration = row.duration(&duration)?;
        let call = Call::on_cpu(builder.function(&name)?, duration);
        builder.push(ends.read(row)? - duration as i64, call)
    })?;
    ends.check(source)?;
    Ok(builder)
}
