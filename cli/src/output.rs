//! The options that choose the reports, for `bench`, `simulate` and `report`.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use corelane_lab::{Report, Run, saved};

use crate::file::{Sink, cannot_write, check_writable, is_stdout, write_file};
use crate::format::Format;

#[derive(clap::Args)]
#[command(next_help_heading = "Reports (a FILE of - is standard output, in place of the table)")]
pub(crate) struct OutputArgs {
    #[command(flatten)]
    format: Format,
    /// Write every metric as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write each call as CSV: `arrival,function,start,finish`
    #[arg(long, value_name = "FILE")]
    calls: Option<PathBuf>,
    /// Write one page with tables, box plots and a timeline of each core
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write the box plots into a folder
    #[arg(long, value_name = "DIR")]
    svg: Option<PathBuf>,
    /// Save the runs whole, for `corelane report`
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
}

impl OutputArgs {
    fn files(&self) -> impl Iterator<Item = &Path> {
        let files = [&self.json, &self.calls, &self.html, &self.save];
        let printed = self.format.is_json().then_some(Path::new("-"));
        files
            .into_iter()
            .filter_map(Option::as_deref)
            .chain(printed)
    }

    pub(crate) fn uses_stdout(&self) -> bool {
        self.files().any(is_stdout)
    }

    /// Finds a wrong path before a long run rather than after it.
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        if let Some(folder) = &self.svg {
            fs::create_dir_all(folder).with_context(|| cannot_write(folder))?;
        }
        for (index, path) in self.files().enumerate() {
            let is_repeated = self.files().take(index).any(|other| other == path);
            ensure!(!is_repeated, "two reports go to {}", path.display());
            check_writable(path)?;
        }
        Ok(())
    }

    /// One report that cannot be written does not cost the others.
    pub(crate) fn write(&self, runs: &[Run]) -> anyhow::Result<()> {
        let report = Report::new(runs);
        let table = (!self.uses_stdout()).then(|| PathBuf::from("-"));
        let printed = self.format.is_json().then(|| PathBuf::from("-"));
        let write = |path: &Option<PathBuf>, fill: &dyn Fn(&mut Sink) -> io::Result<()>| {
            path.iter().try_for_each(|path| write_file(path, fill))
        };
        let mut results = vec![
            write(&self.save, &|out| saved::write(runs, out)),
            write(&self.json, &|out| report.write_json(out)),
            write(&printed, &|out| report.write_json(out)),
            write(&self.calls, &|out| report.write_calls(out)),
            write(&self.html, &|out| report.write_html(out)),
            write(&table, &|out| report.write_table(out)),
        ];
        if let Some(folder) = &self.svg {
            results.extend(report.plots().map(|(name, svg)| {
                write_file(&folder.join(name), |out| out.write_all(svg.as_bytes()))
            }));
        }
        results.into_iter().collect()
    }
}
