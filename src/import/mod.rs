//! `despina import-qemu`: prints the configuration that matches a QEMU command line.
//!
//! An import never drops a disk or loosens a restriction. If it cannot carry one over, it fails and
//! names it.
//!
//! The command line is first split into options. Each subject then takes its own options out of it,
//! and sets keys of the configuration. Whatever no subject took is reported.

mod backing;
mod command_line;
mod configuration;
mod drives;
mod firmware;
#[cfg(test)]
mod fuzz;
mod images;
mod indirect;
mod machine;
mod media;
mod network;
mod option;
mod option_names;
mod program;
mod properties;
mod remainder;
mod report;
mod screen;
mod tpm;

use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::{Result, anyhow, bail};
use clap::Args;

use self::command_line::CommandLine;
use self::configuration::Configuration;
use self::report::printable;

#[derive(Args)]
pub(crate) struct Arguments {
    /// The arguments of qemu-system-aarch64 or qemu-system-x86_64, with or without its name
    #[arg(
        value_name = "ARGS",
        required = true,
        allow_hyphen_values = true,
        trailing_var_arg = true
    )]
    words: Vec<OsString>,
}

pub(crate) fn run(Arguments { words }: &Arguments) -> Result<()> {
    let configuration = import(words).map_err(|error| anyhow!(printable(&format!("{error:#}"))))?;
    if let Some((last, others)) = configuration.report.refusals().split_last() {
        for refusal in others {
            writeln!(io::stderr(), "error: {refusal}")?;
        }
        bail!("{last}");
    }

    // The report follows the file, so that on a terminal too what needs action comes last.
    let mut stdout = io::stdout();
    write!(stdout, "{}", configuration.keys())?;
    stdout.flush()?;
    Ok(write!(io::stderr(), "{}", configuration.report)?)
}

/// Fails if the command line cannot be read. Otherwise the report has every refusal, so that one
/// pass can mend them all.
fn import(words: &[OsString]) -> Result<Configuration> {
    let mut line = CommandLine::parse(words)?;
    let mut configuration = Configuration::default();
    let architecture = machine::import(&mut line, &mut configuration);
    screen::import(&mut line, &mut configuration);
    network::import(&mut line, &mut configuration);
    let flash = drives::import(&mut line, &mut configuration);
    firmware::import(&mut line, &mut configuration, architecture, flash);
    tpm::import(&mut line, &mut configuration);
    remainder::report(line, &mut configuration.report);
    Ok(configuration)
}
