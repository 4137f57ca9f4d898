use std::cmp::Reverse;

use crate::text::short;
use crate::{InputError, Source};

/// The columns that tell one kind of file.
pub(crate) type Layout = &'static [&'static str];

const SEPARATORS: [u8; 4] = *b",;\t|";
const SEARCHED_LINES: usize = 100;
const SEARCHED_BYTES: usize = 1 << 20;

/// Columns of times, whose names may end in a unit.
const TIMES: [&str; 5] = ["arrival", "duration", "cpu", "startup", "idle"];
const MICROS_PER_UNIT: [(&[&str], f64); 4] = [
    (&["s", "sec", "secs", "seconds"], 1e6),
    (&["ms", "millis", "milliseconds"], 1e3),
    (&["us", "µs", "μs", "micros", "microseconds"], 1.0),
    (&["ns", "nanos", "nanoseconds"], 1e-3),
];

pub(crate) struct Header {
    pub(crate) layout: Layout,
    pub(super) offset: usize,
    pub(super) separator: u8,
    names: Vec<String>,
}

pub(crate) struct Column {
    pub(super) index: usize,
    pub(crate) name: String,
    /// Microseconds in one unit, if the name states a unit.
    pub(crate) unit: Option<f64>,
}

impl Header {
    pub(super) fn find(source: &Source, layouts: &[Layout]) -> Result<Self, InputError> {
        let text = source.text();
        if text.trim().is_empty() {
            return Err(source.error("the file is empty"));
        }
        let top = &text[..text.floor_char_boundary(SEARCHED_BYTES)];
        let line_starts = top.match_indices(['\r', '\n']).map(|(end, _)| end + 1);
        let offsets = [0].into_iter().chain(line_starts);
        let offsets = offsets.filter(|&offset| !top[offset..].starts_with(['\r', '\n']));

        let mut nearest = (0, 0, layouts[0], layouts[0][0]);
        for offset in offsets.take(SEARCHED_LINES) {
            let mut readings = SEPARATORS.map(|separator| Self::parse(top, offset, separator));
            readings.sort_by_key(|header| Reverse(header.names.len()));
            for mut header in readings {
                for &layout in layouts {
                    let is_present = |name: &&str| !matches!(header.column(name), Ok(None));
                    let (present, missing): (Vec<_>, Vec<_>) =
                        layout.iter().copied().partition(is_present);
                    let Some(missing) = missing.first() else {
                        header.layout = layout;
                        return Ok(header);
                    };
                    if present.len() > nearest.0 {
                        nearest = (present.len(), offset, layout, missing);
                    }
                }
            }
        }
        let (present, offset, layout, missing) = nearest;
        let needed = layout.join(", ");
        let cause = if present == 0 {
            format!("no header in the first {SEARCHED_LINES} lines has the columns {needed}")
        } else {
            format!("the header has no column {missing:?}; it needs {needed}")
        };
        Err(source.error_at(offset, cause))
    }

    fn parse(text: &str, offset: usize, separator: u8) -> Self {
        let mut reader = super::reader(&text.as_bytes()[offset..], separator);
        let record = reader.records().next().and_then(Result::ok);
        Self {
            layout: &[],
            offset,
            separator,
            names: record.iter().flatten().map(normalized).collect(),
        }
    }

    pub(super) fn cells(&self) -> usize {
        self.names.len()
    }

    /// Leaves out the blank cells at its end.
    pub(super) fn width(&self) -> usize {
        let last_named = self.names.iter().rposition(|name| !name.is_empty());
        last_named.map_or(0, |index| index + 1)
    }

    pub(crate) fn columns(&self) -> impl Iterator<Item = Column> {
        self.names.iter().enumerate().map(|(index, name)| Column {
            index,
            name: short(name),
            unit: None,
        })
    }

    /// The column called `name`, or failing that, `name` and a unit.
    pub(super) fn column(&self, name: &str) -> Result<Option<Column>, String> {
        let is_exact = !TIMES.contains(&name) || self.names.iter().any(|other| other == name);
        let mut found = self.names.iter().enumerate().filter_map(|(index, other)| {
            let unit = match other.strip_prefix(name)? {
                "" => None,
                _ if is_exact => return None,
                suffix => Some(micros_per(suffix.strip_prefix('_')?)?),
            };
            let name = other.clone();
            Some(Column { index, name, unit })
        });
        match (found.next(), found.next()) {
            (first, None) => Ok(first),
            _ => Err(format!("the header has the column {name:?} twice")),
        }
    }
}

fn micros_per(unit: &str) -> Option<f64> {
    let mut units = MICROS_PER_UNIT.iter();
    Some(units.find(|(names, _)| names.contains(&unit))?.1)
}

/// `Duration (ms)` becomes `duration_ms`.
fn normalized(name: &str) -> String {
    let words = name.split(|char: char| !char.is_alphanumeric() && char != '%');
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    words.join("_").to_lowercase()
}
