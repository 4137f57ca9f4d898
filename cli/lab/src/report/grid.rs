//! One table, for the terminal or for a page.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use crate::text::markup;

/// Every cell is printable text. The first column holds names, and the others figures.
pub(super) struct Grid {
    /// Headings over the columns, each with the number of columns that it spans.
    pub(super) groups: Vec<(String, usize)>,
    pub(super) header: Vec<String>,
    pub(super) rows: Vec<Vec<String>>,
}

const GAP: usize = 2;
const GROUP_GAP: usize = 2;

impl Grid {
    fn lines(&self) -> impl Iterator<Item = &Vec<String>> {
        [&self.header].into_iter().chain(&self.rows)
    }

    pub(super) fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let widest = |column: usize| self.lines().map(|line| line[column].width()).max();
        let columns = 0..self.header.len();
        let mut widths: Vec<_> = columns.filter_map(widest).map(|text| text + GAP).collect();
        widths[0] -= GAP;

        let mut headings = String::new();
        let mut first = 0;
        for (heading, span) in &self.groups {
            let widths = &mut widths[first..first + span];
            let indent = if first == 0 { 0 } else { GAP + GROUP_GAP };
            widths[0] += indent.min(GROUP_GAP);
            let (has, needs) = (widths.iter().sum::<usize>(), indent + heading.width());
            widths[0] += needs.saturating_sub(has);
            let rest = has.saturating_sub(needs);
            headings += &format!("{:indent$}{heading}{:rest$}", "", "");
            first += span;
        }
        writeln!(out, "{}", headings.trim_end())?;
        for line in self.lines() {
            for (column, (cell, width)) in line.iter().zip(&widths).enumerate() {
                let padding = " ".repeat(width - cell.width());
                match column {
                    0 => write!(out, "{cell}{padding}")?,
                    _ => write!(out, "{padding}{cell}")?,
                }
            }
            writeln!(out)?;
        }
        Ok(())
    }

    pub(super) fn write_html(&self, out: &mut impl Write) -> io::Result<()> {
        write!(out, "<table><thead><tr class=\"groups\">")?;
        for (heading, span) in &self.groups {
            write!(out, "<th colspan=\"{span}\">{}</th>", markup(heading))?;
        }
        write!(out, "</tr><tr>")?;
        for cell in &self.header {
            write!(out, "<th>{}</th>", markup(cell))?;
        }
        writeln!(out, "</tr></thead><tbody>")?;
        for row in &self.rows {
            write!(out, "<tr>")?;
            for cell in row {
                write!(out, "<td>{}</td>", markup(cell))?;
            }
            writeln!(out, "</tr>")?;
        }
        writeln!(out, "</tbody></table>")
    }
}
