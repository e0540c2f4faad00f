//! Shell completions and manual pages, made from the description of the command line.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Command};
use clap_complete::Shell;

#[derive(Args)]
pub(crate) struct Completions {
    #[arg(ignore_case = true)]
    shell: Shell,
}

#[derive(Args)]
pub(crate) struct Pages {
    folder: PathBuf,
}

/// Prints a shell's completions.
pub(crate) fn completions(arguments: &Completions, mut command: Command) -> Result<()> {
    // The generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command, "despina", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

/// Writes a manual page for each subcommand.
pub(crate) fn pages(arguments: &Pages, command: Command) -> Result<()> {
    Ok(clap_mangen::generate_to(command, &arguments.folder)?)
}
