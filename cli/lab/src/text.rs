//! Keeps users' text from acting as a formula, as markup or as a terminal command.

use std::borrow::Cow;

pub use corelane_model::text::{printable, printable_with_tabs};

/// A spreadsheet that expects another separator starts a new cell after these.
const CELL_BREAKS: [char; 4] = [';', '\t', '\r', '\n'];

fn is_formula(piece: &str) -> bool {
    piece
        .trim_start_matches(['\'', '"', ' '])
        .starts_with(['=', '+', '-', '@'])
}

/// A CSV field, with an apostrophe before anything that a spreadsheet would compute.
pub(crate) fn csv_cell(text: &str) -> String {
    let guarded: String = text
        .split_inclusive(CELL_BREAKS)
        .flat_map(|piece| [if is_formula(piece) { "'" } else { "" }, piece])
        .collect();
    if guarded.contains([',', '"']) || guarded.contains(CELL_BREAKS) {
        format!("\"{}\"", guarded.replace('"', "\"\""))
    } else {
        guarded
    }
}

/// Removes the apostrophes that [`csv_cell`] adds.
pub(crate) fn unguarded(cell: &str) -> Cow<'_, str> {
    if !cell.contains('\'') {
        return cell.into();
    }
    cell.split_inclusive(CELL_BREAKS)
        .map(|piece| {
            let rest = piece.strip_prefix('\'');
            rest.filter(|rest| is_formula(rest)).unwrap_or(piece)
        })
        .collect()
}

/// Printable, and cut to fit a column.
pub(crate) fn short(text: &str) -> String {
    printable(&shortened(text, 39))
}

/// Cut to `most` characters. Both ends stay, since names differ at either.
pub fn shortened(text: &str, most: usize) -> Cow<'_, str> {
    let (count, kept) = (text.chars().count(), most.saturating_sub(1));
    if count <= most {
        return text.into();
    }
    let head = text.chars().take(kept / 2);
    let tail = text.chars().skip(count - kept.div_ceil(2));
    head.chain(['…']).chain(tail).collect()
}

/// Text for an HTML or SVG element or attribute.
pub(crate) fn markup(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace('\'', "&#39;")
}

/// "1 call", "2 calls".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
