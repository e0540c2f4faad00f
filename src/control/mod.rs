//! The control socket, and `despina ctl`. A request and its reply are each one line of JSON.

pub(crate) mod client;
#[cfg(test)]
mod fuzz;
mod input;
mod path;
mod serial_log;
mod server;
mod waits;

use std::path::PathBuf;

use clap::{Subcommand, ValueEnum};
use serde::{Deserialize, Serialize};

pub(crate) use self::serial_log::SerialLog;
pub(crate) use self::server::serve;

const DEFAULT_TIMEOUT: f64 = 300.0;
const DEFAULT_STILLNESS: f64 = 2.0;

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Button {
    Left,
    Right,
    Middle,
}

/// Both a subcommand and a request, whose fields have the names of the arguments.
#[derive(Clone, Subcommand, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "kebab-case", deny_unknown_fields)]
enum Command {
    /// Print the state of the machine, its screen and its GPU, as JSON
    Status,
    /// Save the screen as a PNG
    Screenshot {
        #[serde(with = "path")]
        file: PathBuf,
    },
    /// Save what Windows drew when it crashed, which never reaches the screen under Triton
    BlueScreen {
        #[serde(with = "path")]
        file: PathBuf,
    },
    /// Press and release keys, one combination after another, as in: keys ctrl+alt+delete enter
    Keys {
        #[arg(required = true)]
        keys: Vec<String>,
    },
    /// Type text, for a guest with a US keyboard layout
    Type {
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// Then press Enter
        #[arg(long)]
        #[serde(default)]
        enter: bool,
    },
    /// Move the pointer to a pixel of the screen
    Pointer {
        x: u32,
        y: u32,
        /// Then press and release a button
        #[arg(long, value_name = "BUTTON", ignore_case = true)]
        click: Option<Button>,
        /// Hold a button until a pointer command that does not, to drag
        #[arg(long, value_name = "BUTTON", ignore_case = true)]
        hold: Option<Button>,
        /// Then turn the wheel: up by so many notches, or down if negative
        #[arg(long, value_name = "NOTCHES", allow_negative_numbers = true)]
        wheel: Option<i8>,
    },
    /// Ask the guest for another resolution
    Resize {
        #[arg(value_name = "WIDTHxHEIGHT")]
        size: String,
    },
    /// Put an ISO image in a CD drive
    Insert {
        #[serde(with = "path")]
        file: PathBuf,
        /// Which drive [default: 1]
        #[arg(long, value_name = "1|2")]
        drive: Option<usize>,
    },
    /// Take the disc out of a CD drive
    Eject {
        /// Which drive [default: 1]
        #[arg(long, value_name = "1|2")]
        drive: Option<usize>,
    },
    /// Stop the guest's CPUs and its counter
    Pause,
    /// End a pause
    Resume,
    /// Restart the guest without asking it
    Reset,
    /// Press the power button, and wait until the machine has stopped
    Shutdown {
        /// Stop it at once, with its disks flushed
        #[arg(long)]
        #[serde(default)]
        force: bool,
        /// Fail after this long, and leave the guest running [default: 300]
        #[arg(long, value_name = "SECONDS")]
        timeout: Option<f64>,
    },
    /// Wait for text on the serial port, and print all up to its end that no earlier wait has
    /// printed
    WaitSerial {
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// Fail after this long [default: 300]
        #[arg(long, value_name = "SECONDS")]
        timeout: Option<f64>,
    },
    /// Wait until the screen shows a picture that does not change
    WaitStill {
        /// For how long [default: 2]
        #[arg(long)]
        seconds: Option<f64>,
        /// Fail after this long [default: 300]
        #[arg(long, value_name = "SECONDS")]
        timeout: Option<f64>,
    },
}
