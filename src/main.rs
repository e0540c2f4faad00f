//! The `despina` command.

mod clients;
mod control;
mod doctor;
mod exit;
mod graphics;
mod host_memory;
mod import;
mod logging;
mod manual;
mod network;
mod outputs;
mod picture;
mod replay;
mod run;
mod settings;
mod size;
mod smoke;
mod socket;
mod spool;
mod vhost_user;
mod viewers;
mod vtest;
mod whole_file;
mod window;

use std::process::ExitCode;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// Boots Windows on Linux KVM, and gives it Direct3D 11.
///
/// Results go to standard output, and logs to standard error. RUST_LOG chooses what is logged; for
/// example, RUST_LOG=despina::calls prints every Direct3D call. The exit status is 0 for success, 1
/// for a failure and 2 for wrong usage.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Boot a guest from a disk, an installer or a Linux kernel
    Run(Box<run::Arguments>),
    /// Look at a running guest, and drive it
    Ctl(control::client::Arguments),
    /// Print the configuration that matches a QEMU command line
    ImportQemu(import::Arguments),
    /// Check this host, and say how to mend what is missing
    Doctor(doctor::Arguments),
    /// Boot the built-in test image under KVM, and check what it draws
    Smoke(smoke::Arguments),
    /// Play a capture or a bare Neptune command stream, without KVM, and save its picture
    Replay(replay::Arguments),
    /// Serve the GPU to another hypervisor, by vhost-user
    VhostUser(vhost_user::Arguments),
    /// Serve the renderer on a socket, for Neptune clients that run on the host
    Vtest(vtest::Arguments),
    /// Print a shell's completions
    Completions(manual::Completions),
    /// Write the manual pages, for a package
    #[command(hide = true)]
    ManualPages(manual::Pages),
    /// The child that `run` keeps the GPU in
    #[command(hide = true)]
    RendererProcess(graphics::process::Arguments),
    /// The child that shows the window
    #[command(hide = true)]
    WindowProcess(window::Arguments),
}

fn main() -> ExitCode {
    let matches = Arguments::command().get_matches();
    let Arguments { command } =
        Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    despina_vmm::heap::limit_arenas();
    logging::start();
    let outcome = match command {
        Command::Run(arguments) => run::run(
            &arguments,
            matches.subcommand().map_or(&matches, |(_, flags)| flags),
        ),
        Command::Ctl(arguments) => control::client::run(arguments),
        Command::ImportQemu(arguments) => import::run(&arguments),
        Command::Doctor(arguments) => doctor::run(arguments),
        Command::Completions(arguments) => {
            manual::print_completions(&arguments, Arguments::command())
        }
        Command::ManualPages(arguments) => manual::write_pages(&arguments, Arguments::command()),
        Command::Smoke(arguments) => smoke::run(&arguments),
        Command::Replay(arguments) => replay::run(&arguments),
        Command::VhostUser(arguments) => vhost_user::run(&arguments),
        Command::RendererProcess(arguments) => graphics::process::run(&arguments),
        Command::WindowProcess(arguments) => window::run(&arguments),
        Command::Vtest(arguments) => vtest::run(&arguments),
    };
    logging::finish(outcome.as_ref().err());
    exit::soon(if outcome.is_ok() {
        exit::Status::Success
    } else {
        exit::Status::Failure
    })
}

/// Ends with the status for wrong usage, if options conflict.
fn refuse(conflict: Option<&str>) {
    if let Some(conflict) = conflict {
        clap::Error::raw(ErrorKind::ArgumentConflict, format!("{conflict}\n")).exit();
    }
}

/// A part that was not asked for is left out if it does not work, with a warning that says so.
fn optional<T>(
    is_required: bool,
    consequence: &str,
    part: Result<T, impl Into<anyhow::Error>>,
) -> Result<Option<T>> {
    match part.map_err(Into::into) {
        Err(cause) if !is_required => {
            log::warn!("{consequence}, as {cause:#}");
            Ok(None)
        }
        part => part.map(Some),
    }
}
