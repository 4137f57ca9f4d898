//! Runs side by side: as tables, JSON, CSV, plots and a page.

mod boxplot;
mod calls;
mod comparison;
mod grid;
mod html;
mod svg;
mod tables;
#[cfg(test)]
mod tests;
mod timeline;

use std::collections::BTreeMap;
use std::io::{self, Write};

use self::comparison::Comparison;
use crate::Run;

pub struct Report<'a>(Comparison<'a>);

impl<'a> Report<'a> {
    pub fn new(runs: &'a [Run]) -> Self {
        Self(Comparison::new(runs))
    }

    pub fn write_table(&self, out: impl Write) -> io::Result<()> {
        tables::write_table(&self.0, out)
    }

    pub fn write_json(&self, mut out: impl Write) -> io::Result<()> {
        serde_json::to_writer_pretty(&mut out, &BTreeMap::from([("runs", &self.0.runs)]))?;
        writeln!(out)
    }

    /// Writes `arrival,function,start,finish`. The columns `run`, `repetition` and `failure` follow
    /// if there are several runs, several repetitions or any failures.
    pub fn write_calls(&self, out: impl Write) -> io::Result<()> {
        calls::write_calls(&self.0, out)
    }

    pub fn write_html(&self, out: impl Write) -> io::Result<()> {
        html::write_html(&self.0, out)
    }

    /// Each plot's file name and SVG.
    pub fn plots(&self) -> [(&'static str, String); 4] {
        boxplot::plots(&self.0)
    }
}
