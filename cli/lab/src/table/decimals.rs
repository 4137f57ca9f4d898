//! Lets a file use decimal points or decimal commas, unless its marks could group thousands.

use std::cell::{Cell, OnceCell};

use crate::text::short;
use crate::{InputError, Source};

#[derive(Default)]
pub(super) struct DecimalMarks {
    point: Uses,
    comma: Uses,
}

/// What a file has shown of one mark.
#[derive(Default)]
struct Uses {
    /// A number that has it, and its row's offset.
    first: OnceCell<(String, usize)>,
    is_decimal: Cell<bool>,
}

impl Uses {
    fn note(&self, cell: &str, mark: char, offset: usize) {
        if self.is_decimal.get() {
            return;
        }
        if let Some((whole, fraction)) = cell.split_once(mark) {
            self.first.get_or_init(|| (short(cell), offset));
            let could_group =
                !whole.starts_with('0') && (1..=3).contains(&whole.len()) && fraction.len() == 3;
            self.is_decimal.set(!could_group);
        }
    }

    fn doubtful(&self) -> Option<&(String, usize)> {
        self.first.get().filter(|_| !self.is_decimal.get())
    }
}

impl DecimalMarks {
    pub(super) fn parse(&self, cell: &str, offset: usize) -> Option<f64> {
        if let Ok(number) = cell.parse() {
            self.point.note(cell, '.', offset);
            return Some(number);
        }
        let number = cell.replacen(',', ".", 1).parse().ok()?;
        self.comma.note(cell, ',', offset);
        Some(number)
    }

    pub(super) fn check(&self, source: &Source, separator: u8) -> Result<(), InputError> {
        if let (Some((cell, comma)), Some((_, point))) =
            (self.comma.first.get(), self.point.first.get())
        {
            let line = source.line_at(*point);
            let cause = format!(
                "\"{cell}\" has a comma, but a number on line {line} has a point; \
                 write numbers like 1234.5"
            );
            return Err(source.error_at(*comma, cause));
        }
        // Semicolons come from the countries where a point groups thousands.
        let point = self.point.doubtful().filter(|_| separator == b';');
        let Some((cell, offset)) = self.comma.doubtful().or(point) else {
            return Ok(());
        };
        let cause = format!(
            "the mark in \"{cell}\" could be for decimals or thousands; \
             leave it out, or add a 0 to the decimals"
        );
        Err(source.error_at(*offset, cause))
    }
}
