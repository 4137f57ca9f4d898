use std::borrow::Cow;

use bytesize::ByteSize;
use csv::StringRecord;

use super::Column;
use super::decimals::DecimalMarks;
use crate::Micros;
use crate::limits::{MAX_DAYS, MAX_NAME_BYTES, MAX_TIME};
use crate::text::{short, unguarded};

/// Reads cells as values. An error names the column, the cell and the cause.
pub(crate) struct Row<'a> {
    record: &'a StringRecord,
    /// Where the row begins in its source.
    pub(crate) offset: usize,
    marks: &'a DecimalMarks,
}

impl<'a> Row<'a> {
    pub(super) fn new(record: &'a StringRecord, offset: usize, marks: &'a DecimalMarks) -> Self {
        Self {
            record,
            offset,
            marks,
        }
    }

    pub(crate) fn cell(&self, column: &Column) -> &'a str {
        self.record.get(column.index).unwrap_or("").trim()
    }

    pub(crate) fn fault(&self, column: &Column, cause: &str) -> String {
        match self.cell(column) {
            "" => format!("{} is empty", column.name),
            cell => format!("{} \"{}\" {cause}", column.name, short(cell)),
        }
    }

    /// Reads a cell with `read`, unless it is empty or its column is absent.
    pub(crate) fn optional<T>(
        &self,
        column: &Option<Column>,
        read: impl FnOnce(&Self, &Column) -> Result<T, String>,
    ) -> Result<Option<T>, String> {
        let filled = column.iter().find(|column| !self.cell(column).is_empty());
        filled.map(|column| read(self, column)).transpose()
    }

    pub(crate) fn name(&self, column: &Column) -> Result<Cow<'a, str>, String> {
        let name = unguarded(self.cell(column));
        if name.is_empty() || name.len() > MAX_NAME_BYTES {
            let cause = format!("is over the limit of {MAX_NAME_BYTES} bytes");
            return Err(self.fault(column, &cause));
        }
        Ok(name)
    }

    /// A finite number that is not negative.
    pub(crate) fn number(&self, column: &Column) -> Result<f64, String> {
        let cell = self.cell(column);
        match self.marks.parse(cell, self.offset) {
            Some(number) if number < 0.0 => Err(self.fault(column, "is negative")),
            Some(number) if number.is_finite() => Ok(number),
            _ => Err(self.fault(column, "is not a plain number, such as 1234.5")),
        }
    }

    pub(crate) fn count(&self, column: &Column) -> Result<u64, String> {
        match self.number(column)? {
            number if number.fract() == 0.0 => Ok(number as u64),
            _ => Err(self.fault(column, "is not a whole number")),
        }
    }

    /// Bytes, or an amount with a unit such as `256Mi`.
    pub(crate) fn size(&self, column: &Column) -> Result<u64, String> {
        let cell = self.cell(column);
        if !cell.ends_with(char::is_alphabetic) {
            return self.count(column);
        }
        let size = cell.parse().map(|size: ByteSize| size.as_u64());
        size.map_err(|_| self.fault(column, "is not a size, such as 1024 or 256Mi"))
    }

    /// A length of time, in seconds unless the column's name says otherwise.
    pub(crate) fn duration(&self, column: &Column) -> Result<Micros, String> {
        match self.micros(column)? {
            time if time <= MAX_TIME => Ok(time),
            _ => Err(self.fault(column, &format!("is over the limit of {MAX_DAYS} days"))),
        }
    }

    /// The part of `duration` spent on the CPU: all of it unless the row says otherwise.
    pub(crate) fn cpu(&self, column: &Option<Column>, duration: Micros) -> Result<Micros, String> {
        // CPU time is often counted in ticks of 10 ms, and by another clock.
        let most = duration + duration / 20 + 10_000;
        let cpu = self.optional(column, |row, column| match row.duration(column)? {
            cpu if cpu <= most => Ok(cpu.min(duration)),
            _ => Err(row.fault(
                column,
                "is longer than the duration, but a call has one core",
            )),
        })?;
        Ok(cpu.unwrap_or(duration))
    }

    pub(crate) fn micros(&self, column: &Column) -> Result<Micros, String> {
        Ok((self.number(column)? * column.unit.unwrap_or(1e6)).round() as Micros)
    }
}
