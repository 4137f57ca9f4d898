//! One page that needs no other file, and runs no script.

use std::io::{self, Write};

use super::boxplot::plots;
use super::comparison::Comparison;
use super::tables::{by_function, descriptions, notes, overall};
use super::timeline::timeline;
use crate::text::markup;

pub(super) fn write_html(report: &Comparison, mut out: impl Write) -> io::Result<()> {
    let out = &mut out;
    let [response, stretch, responses, stretches] = plots(report).map(|(_, svg)| svg);
    out.write_all(include_bytes!("head.html"))?;
    for line in descriptions(report) {
        writeln!(out, "<p>{}</p>", markup(&line))?;
    }

    writeln!(out, "<h2>All calls</h2>")?;
    overall(report).write_html(out)?;
    for note in notes(report) {
        writeln!(out, "<p class=\"note\">{}</p>", markup(&note))?;
    }
    writeln!(out, "<div class=\"plots\">{response}{stretch}</div>")?;

    writeln!(out, "<h2>By function</h2>")?;
    writeln!(out, "<div class=\"plots\">{responses}{stretches}</div>")?;
    writeln!(out, "<p>Open a run for the figures of each function:</p>")?;
    for run in &report.runs {
        writeln!(out, "<details><summary>{}</summary>", markup(run.label))?;
        by_function(report, run).write_html(out)?;
        writeln!(out, "</details>")?;
    }

    writeln!(out, "<h2>What ran on each core</h2>")?;
    writeln!(
        out,
        "<p>A bar is one call, from its start to its answer. Calls that shared a core, or were \
         paused on it, are stacked. Point at a bar for its times.</p>"
    )?;
    for run in &report.runs {
        let part = match run.run.sequences.len() {
            0 | 1 => String::new(),
            count => format!(", first of {count} repetitions"),
        };
        writeln!(out, "<h3>{}{part}</h3>", markup(run.label))?;
        out.write_all(timeline(report, run.run).as_bytes())?;
    }
    writeln!(out, "</body>\n</html>")
}
