//! CSV as spreadsheets and log exports save it.

mod decimals;
mod header;
mod row;

use csv::StringRecord;

pub(crate) use header::{Column, Header, Layout};
pub(crate) use row::Row;

use crate::{InputError, Source};
use decimals::DecimalMarks;

pub(crate) struct Table<'a> {
    source: &'a Source,
    pub(crate) header: Header,
}

impl<'a> Table<'a> {
    /// Finds the header: the first line that has all the columns of one of `layouts`.
    pub(crate) fn open(source: &'a Source, layouts: &[Layout]) -> Result<Self, InputError> {
        let header = Header::find(source, layouts)?;
        Ok(Self { source, header })
    }

    pub(crate) fn optional(&self, name: &str) -> Result<Option<Column>, InputError> {
        let found = self.header.column(name);
        found.map_err(|cause| self.source.error_at(self.header.offset, cause))
    }

    pub(crate) fn required(&self, name: &str) -> Result<Column, InputError> {
        self.optional(name)?.ok_or_else(|| {
            let cause = format!("the header has no column {name:?}");
            self.source.error_at(self.header.offset, cause)
        })
    }

    /// Visits each row that is not blank. An error from `visit` gets the row's line.
    pub(crate) fn for_each_row(
        &self,
        mut visit: impl FnMut(&Row) -> Result<(), String>,
    ) -> Result<(), InputError> {
        let (source, start) = (self.source, self.header.offset);
        let mut reader = reader(&source.text().as_bytes()[start..], self.header.separator);
        let mut record = StringRecord::new();
        let marks = DecimalMarks::default();
        let mut first_width = None;
        let mut last_offset = start;
        loop {
            let offset = start + reader.position().byte() as usize;
            let more = reader.read_record(&mut record);
            if !more.map_err(|error| source.error_at(offset, error))? {
                break;
            }
            last_offset = offset;
            if offset == start || record.iter().all(|cell| cell.trim().is_empty()) {
                continue;
            }
            let row = Row::new(&record, offset, &marks);
            let usual_width = *first_width.get_or_insert(record.len());
            if let Err(cause) = self
                .check_width(&record, usual_width)
                .and_then(|()| visit(&row))
            {
                if start + reader.position().byte() as usize == source.text().len() {
                    self.check_quotes(offset)?;
                }
                return Err(source.error_at(offset, cause));
            }
        }
        self.check_quotes(last_offset)?;
        marks.check(source, self.header.separator)
    }

    /// Blank cells may pad every row. In one row alone, they show that its cells have shifted.
    fn check_width(&self, record: &StringRecord, usual: usize) -> Result<(), String> {
        let width = self.header.width();
        let is_padding = record.len() <= usual.max(self.header.cells());
        if is_padding && (width..record.len()).all(|index| record[index].trim().is_empty()) {
            return Ok(());
        }
        Err(format!(
            "the row has {} cells and the header has {width}; quote any cell that contains {:?}",
            record.len(),
            char::from(self.header.separator),
        ))
    }

    /// A quote that is never closed makes one last row of the rest of the file.
    fn check_quotes(&self, last_offset: usize) -> Result<(), InputError> {
        let row = self.source.text()[last_offset..].trim();
        if row.contains(['\r', '\n']) && row.matches('"').count() % 2 == 1 {
            return Err(self.source.error_at(last_offset, "a quote is never closed"));
        }
        Ok(())
    }
}

fn reader(bytes: &[u8], separator: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(bytes)
}
