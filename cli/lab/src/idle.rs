//! Idle response times in a file, so that runs to be compared measure stretch against the same ones.

use std::collections::BTreeMap;
use std::io::{self, Write};

use crate::table::Table;
use crate::text::csv_cell;
use crate::{InputError, Micros, Seconds, Source};

/// By function name.
pub type IdleTimes = BTreeMap<String, Micros>;

pub fn parse(source: &Source) -> Result<IdleTimes, InputError> {
    let table = Table::open(source, &[&["function", "idle"]])?;
    let function = table.required("function")?;
    let idle = table.required("idle")?;
    let mut times = IdleTimes::new();
    table.for_each_row(|row| {
        let time = row.duration(&idle)?;
        if time == 0 {
            return Err(row.fault(&idle, "is zero, and stretch divides by it"));
        }
        match times.insert(row.name(&function)?.into_owned(), time) {
            Some(_) => Err(row.fault(&function, "is listed twice")),
            None => Ok(()),
        }
    })?;
    Ok(times)
}

pub fn write(times: &IdleTimes, mut out: impl Write) -> io::Result<()> {
    writeln!(out, "function,idle")?;
    for (name, &time) in times {
        writeln!(out, "{},{}", csv_cell(name), Seconds(time))?;
    }
    Ok(())
}
