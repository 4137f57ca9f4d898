//! Instants as traces spell them: seconds from any origin, or ISO 8601.

use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use crate::limits::{MAX_DAYS, MAX_TIME};
use crate::table::{Column, Row};
use crate::{InputError, Source};

/// The year 5138 as Unix time, and 1973 if the number is really of milliseconds.
const LATEST: u64 = 100_000_000_000_000_000;
/// The years 2009 to 2064 as spreadsheets count days, misread as seconds.
const SPREADSHEET_DATES: std::ops::Range<i64> = 40_000_000_000..60_000_000_000;

#[derive(Clone, Copy, PartialEq)]
enum Spelling {
    Number,
    LocalTime,
    ZonedTime,
}

impl Spelling {
    fn described(self) -> &'static str {
        match self {
            Self::Number => "a number",
            Self::LocalTime => "a time without a zone",
            Self::ZonedTime => "a time with a zone",
        }
    }
}

/// Reads one column of instants, and checks that they fit together.
pub(super) struct Arrivals {
    column: Column,
    spelling: Option<Spelling>,
    /// Each is an instant and its row's offset.
    earliest: (i64, usize),
    latest: (i64, usize),
}

impl Arrivals {
    pub(super) fn new(column: Column) -> Self {
        Self {
            column,
            spelling: None,
            earliest: (i64::MAX, 0),
            latest: (i64::MIN, 0),
        }
    }

    /// Microseconds since the trace's own origin.
    pub(super) fn read(&mut self, row: &Row) -> Result<i64, String> {
        let (instant, spelling) = self.parse(row)?;
        let first = *self.spelling.get_or_insert(spelling);
        if spelling != first {
            let (this, first) = (spelling.described(), first.described());
            let cause = format!("is {this}, but the first row has {first}");
            return Err(row.fault(&self.column, &cause));
        }
        self.earliest = self.earliest.min((instant, row.offset));
        self.latest = self.latest.max((instant, row.offset));
        Ok(instant)
    }

    fn parse(&self, row: &Row) -> Result<(i64, Spelling), String> {
        let column = &self.column;
        let cell = row.cell(column);
        if cell.contains(':') {
            let cause = "is not an ISO 8601 time, such as 2026-01-31T12:00:00.25Z";
            return iso(cell).ok_or_else(|| row.fault(column, cause));
        }
        match row.micros(column)? {
            instant if instant < LATEST => Ok((instant as i64, Spelling::Number)),
            _ => Err(row.fault(
                column,
                "is too large; if it counts milliseconds, microseconds or nanoseconds, \
                 name the column arrival_ms, arrival_us or arrival_ns",
            )),
        }
    }

    pub(super) fn check(&self, source: &Source) -> Result<(), InputError> {
        let ((earliest, first), (latest, last)) = (self.earliest, self.latest);
        let (name, span) = (&self.column.name, latest.saturating_sub(earliest));
        if span > MAX_TIME as i64 {
            let line = source.line_at(first);
            let cause = format!("{name} is over the limit of {MAX_DAYS} days after line {line}'s");
            return Err(source.error_at(last, cause));
        }
        // As days these are a month of traffic; as seconds, a moment that starts half a day in.
        let is_doubtful = SPREADSHEET_DATES.contains(&earliest) && (1..31_000_000).contains(&span);
        if is_doubtful && name == "arrival" {
            let cause = "arrival looks like a spreadsheet's count of days; format it as an \
                         ISO 8601 time, or name the column arrival_s if it is in seconds";
            return Err(source.error_at(first, cause));
        }
        Ok(())
    }
}

fn iso(cell: &str) -> Option<(i64, Spelling)> {
    let named_utc = cell.strip_suffix(" UTC");
    let pieces = Pieces::parse(named_utc.unwrap_or(cell)).ok()?;
    let zone = (pieces.to_numeric_offset()).or(named_utc.map(|_| Offset::UTC));
    let time = pieces.date().to_datetime(pieces.time()?);
    let instant = zone.unwrap_or(Offset::UTC).to_timestamp(time).ok()?;
    let spelling = zone.map_or(Spelling::LocalTime, |_| Spelling::ZonedTime);
    let micros = (instant.as_nanosecond() + 500).div_euclid(1000);
    Some((micros as i64, spelling))
}
