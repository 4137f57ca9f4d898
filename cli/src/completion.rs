//! `corelane completion`: a script for a shell.

use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Command, format::print_text, program};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The shell to write it for
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    // It would panic at a closed pipe.
    let mut script = Vec::new();
    let mut command = Command::command();
    clap_complete::generate(args.shell, &mut command, program::NAME, &mut script);
    print_text(&String::from_utf8(script)?)
}
