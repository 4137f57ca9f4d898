//! Keeps users' text from moving a terminal's cursor or beginning a line of its own.

#[cfg(test)]
mod tests;

use std::fmt::Display;

/// Spells out control characters, and those that reorder or break a line.
pub fn printable(text: &str) -> String {
    spell_out(text, None)
}

/// For lines of logs: tabs are harmless there, and stack traces are made of them.
pub fn printable_with_tabs(text: &str) -> String {
    spell_out(text, Some('\t'))
}

/// For errors that quote users' text, which must not flood a log either.
pub fn excerpt(text: impl Display) -> String {
    printable(&text.to_string().chars().take(600).collect::<String>())
}

fn spell_out(text: &str, spared: Option<char>) -> String {
    let mut shown = String::with_capacity(text.len());
    for char in text.chars() {
        let invisible = matches!(
            char,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
                | '\u{fffe}' | '\u{ffff}'
        );
        if (char.is_control() || invisible) && Some(char) != spared {
            shown.extend(char.escape_default());
        } else {
            shown.push(char);
        }
    }
    shown
}
