//! `corelane report`: saved runs side by side.

use std::collections::HashMap;
use std::path::PathBuf;

use corelane_lab::{Run, Source, saved};

use crate::output::OutputArgs;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Files that `bench --save` or `simulate --save` wrote
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Pool the calls of runs that have the same label
    #[arg(long)]
    pool: bool,
    #[command(flatten)]
    output: OutputArgs,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    args.output.check()?;
    let mut runs = Vec::new();
    for path in &args.files {
        runs.extend(saved::parse(&Source::read(path)?)?);
    }
    if args.pool {
        runs = saved::pool(runs);
    }
    number_repeated_labels(&mut runs);
    args.output.write(&runs)
}

fn number_repeated_labels(runs: &mut [Run]) {
    let mut seen = HashMap::new();
    for run in runs {
        let count = seen.entry(run.label.clone()).or_insert(0);
        *count += 1;
        if *count > 1 {
            run.label += &format!(" ({count})");
        }
    }
}
