//! Our own format: `arrival,function,duration`, and optional columns.

use std::io::{self, Write};

use super::arrivals::Arrivals;
use super::builder::Builder;
use crate::limits::{MAX_PAYLOAD_BYTES, MAX_WARM_SANDBOXES};
use crate::table::{Column, Layout, Row, Table};
use crate::text::csv_cell;
use crate::{Call, InputError, Seconds, Source, Workload};

pub(super) const LAYOUT: Layout = &["arrival", "function", "duration"];

pub(super) fn read(source: &Source, table: &Table) -> Result<Builder, InputError> {
    let mut arrivals = Arrivals::new(table.required("arrival")?);
    let function = table.required("function")?;
    let duration = table.required("duration")?;
    let cpu = table.optional("cpu")?;
    let route = table.optional("route")?;
    let bytes = table.optional("bytes")?;
    let memory = table.optional("memory")?;
    let startup = table.optional("startup")?;
    let warm = table.optional("warm_sandboxes")?;

    let mut builder = Builder::default();
    table.for_each_row(|row| {
        let arrival = arrivals.read(row)?;
        let name = row.name(&function)?;
        let duration = row.duration(&duration)?;
        let route = row.optional(&route, Row::name)?;
        let call = Call {
            arrival: 0,
            duration,
            cpu: row.cpu(&cpu, duration)?,
            bytes: row.optional(&bytes, payload_size)?.unwrap_or(0),
            function: builder.function(&name)?,
            route: route.map(|route| builder.routes.intern(&route)),
        };
        // A function has the most that any of its rows gives it.
        let function = &mut builder.functions[call.function as usize];
        function.memory = function.memory.max(row.optional(&memory, memory_limit)?);
        function.cold_start = function
            .cold_start
            .max(row.optional(&startup, Row::duration)?);
        function.warm = function.warm.max(row.optional(&warm, sandboxes)?);
        builder.push(arrival, call)
    })?;
    arrivals.check(source)?;
    Ok(builder)
}

fn payload_size(row: &Row, column: &Column) -> Result<u64, String> {
    match row.size(column)? {
        size if size <= MAX_PAYLOAD_BYTES => Ok(size),
        _ => Err(row.fault(column, "is over the limit of 1Gi")),
    }
}

fn sandboxes(row: &Row, column: &Column) -> Result<u32, String> {
    match row.count(column)? {
        count if count <= MAX_WARM_SANDBOXES as u64 => Ok(count as u32),
        _ => Err(row.fault(
            column,
            &format!("is over the limit of {MAX_WARM_SANDBOXES}"),
        )),
    }
}

/// Other platforms count memory in megabytes, which must not pass for bytes.
fn memory_limit(row: &Row, column: &Column) -> Result<u64, String> {
    match row.size(column)? {
        size if (1 << 20..=1 << 50).contains(&size) => Ok(size),
        _ => Err(row.fault(
            column,
            "is not between 1Mi and 1Pi; give bytes, or a unit as in 256Mi",
        )),
    }
}

/// Writes the workload's first sequence, with every optional column.
pub fn write(workload: &Workload, mut out: impl Write) -> io::Result<()> {
    let functions = workload.functions.iter().map(|function| {
        let memory = function.memory.map(|bytes| bytes.to_string());
        let startup = function.cold_start.map(|time| Seconds(time).to_string());
        let warm = function.warm.map(|count| count.to_string());
        let settings = [memory, startup, warm].map(Option::unwrap_or_default);
        (csv_cell(&function.name), settings.join(","))
    });
    let functions: Vec<_> = functions.collect();
    let routes: Vec<_> = workload.routes.iter().map(csv_cell).collect();
    writeln!(
        out,
        "arrival,function,duration,cpu,route,bytes,memory,startup,warm_sandboxes"
    )?;
    for call in workload.sequences.iter().take(1).flatten() {
        let (name, settings) = &functions[call.function as usize];
        let route = call.route.map_or("", |route| &routes[route as usize]);
        let [arrival, duration, cpu] = [call.arrival, call.duration, call.cpu].map(Seconds);
        let bytes = call.bytes;
        writeln!(
            out,
            "{arrival},{name},{duration},{cpu},{route},{bytes},{settings}"
        )?;
    }
    Ok(())
}
