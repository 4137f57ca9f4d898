//! A table that fits any width, by cutting its names and then leaving out columns.

use corelane_lab::text::{printable, shortened};

const GAP: &str = "  ";
/// Names are cut down to this before a column is left out.
const NAME_WIDTH: usize = 24;

#[derive(Clone, Copy)]
pub(super) struct Column {
    title: &'static str,
    kind: Kind,
    /// The highest is left out first, and 0 never.
    spare: u8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// It may be cut.
    Name,
    Word,
    Figure,
}

pub(super) const fn column(title: &'static str, kind: Kind, spare: u8) -> Column {
    Column { title, kind, spare }
}

/// A column with nothing in it is left out.
pub(super) struct Table {
    pub(super) title: String,
    pub(super) columns: &'static [Column],
    pub(super) rows: Vec<Row>,
}

pub(super) struct Row {
    cells: Vec<String>,
    /// It follows the cells, and belongs to no column.
    pub(super) alarm: Option<String>,
}

/// The width of each column; 0 if it is left out.
pub(super) struct Widths(Vec<usize>);

impl Row {
    pub(super) fn new(cells: impl IntoIterator<Item = String>) -> Self {
        Self {
            cells: cells.into_iter().map(|it| printable(&it)).collect(),
            alarm: None,
        }
    }
}

impl Table {
    pub(super) fn fit(&self, room: usize) -> Widths {
        let natural = |(index, column): (usize, &Column)| {
            let cells = self.rows.iter().filter_map(|row| row.cells.get(index));
            let widest = cells.map(|cell| cell.chars().count()).max();
            widest
                .filter(|&it| it > 0)
                .map_or(0, |it| it.max(column.title.len()))
        };
        let mut widths: Vec<_> = self.columns.iter().enumerate().map(natural).collect();
        let is_name = |index: usize| self.columns[index].kind == Kind::Name;
        let least = |widths: &[usize]| {
            let cut = |(index, &width): (usize, &usize)| match is_name(index) {
                true => width.min(NAME_WIDTH),
                false => width,
            };
            span(widths.iter().enumerate().map(cut))
        };
        while least(&widths) > room
            && let Some(index) = (0..widths.len())
                .filter(|&it| widths[it] > 0 && self.columns[it].spare > 0)
                .max_by_key(|&it| self.columns[it].spare)
        {
            widths[index] = 0;
        }
        while span(widths.iter().copied()) > room
            && let Some(index) = (0..widths.len())
                .filter(|&it| is_name(it) && widths[it] > self.columns[it].title.len())
                .max_by_key(|&it| widths[it])
        {
            widths[index] -= 1;
        }
        Widths(widths)
    }

    pub(super) fn header(&self, widths: &Widths) -> String {
        self.join(self.columns.iter().map(|it| it.title), widths)
    }

    pub(super) fn line(&self, row: &Row, widths: &Widths) -> String {
        let line = self.join(row.cells.iter().map(String::as_str), widths);
        match &row.alarm {
            Some(alarm) => [&line, GAP, &printable(alarm)].concat(),
            None => line,
        }
    }

    fn join<'a>(&self, cells: impl Iterator<Item = &'a str>, widths: &Widths) -> String {
        let cells = cells.zip(self.columns).zip(&widths.0);
        let padded = cells.filter(|&(_, &width)| width > 0);
        let padded = padded.map(|((cell, column), &width)| match column.kind {
            Kind::Figure => format!("{cell:>width$}"),
            Kind::Name | Kind::Word => format!("{:width$}", shortened(cell, width)),
        });
        Vec::from_iter(padded).join(GAP).trim_end().to_owned()
    }
}

fn span(widths: impl Iterator<Item = usize>) -> usize {
    let shown = widths.filter(|&width| width > 0);
    (shown.map(|width| width + GAP.len()).sum::<usize>()).saturating_sub(GAP.len())
}
