//! Keeps the values of Secrets out of what a function prints into its status.

use std::cmp::Reverse;

use super::Revision;

/// Masking shorter values would garble a message, and show where they occur.
const SHORTEST_MASKED: usize = 4;
/// The same for what is left of a value where the text was cut.
const SHORTEST_FRAGMENT: usize = 8;

impl Revision {
    /// Hides each line of every value that came from a Secret.
    pub fn mask(&self, text: &str) -> String {
        self.mask_also(text, &[])
    }

    /// Hides the values in `more` as well.
    pub fn mask_also(&self, text: &str, more: &[String]) -> String {
        let mounts = self.mounts.iter().filter(|mount| mount.secret);
        let files = mounts.flat_map(|mount| mount.files.values());
        let mut secrets: Vec<&str> = (self.secret_values.iter().chain(more).map(String::as_str))
            .chain(files.filter_map(|file| str::from_utf8(file).ok()))
            .chain(self.auth.iter().map(|auth| auth.password.as_str()))
            .flat_map(|value| value.lines().map(str::trim))
            .filter(|line| line.len() >= SHORTEST_MASKED)
            .flat_map(|line| [Some(line), cut_at_end(text, line), cut_at_start(text, line)])
            .flatten()
            .filter(|secret| text.contains(secret))
            .collect();
        secrets.sort_by_key(|line| Reverse(line.len()));
        let hide = |text: String, secret| text.replace(secret, "***");
        secrets.into_iter().fold(text.into(), hide)
    }
}

/// The start of `secret` with which `text` ends.
fn cut_at_end<'a>(text: &str, secret: &'a str) -> Option<&'a str> {
    let lengths = (SHORTEST_FRAGMENT..=secret.len().min(text.len())).rev();
    let mut starts = lengths.filter_map(|length| secret.get(..length));
    starts.find(|start| text.ends_with(start))
}

/// The end of `secret` with which `text` starts.
fn cut_at_start<'a>(text: &str, secret: &'a str) -> Option<&'a str> {
    let lengths = (SHORTEST_FRAGMENT..=secret.len().min(text.len())).rev();
    let mut ends = lengths.filter_map(|length| secret.get(secret.len() - length..));
    ends.find(|end| text.starts_with(end))
}

#[cfg(test)]
mod tests;
