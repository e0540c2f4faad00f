//! The command line of `despina run`: a file, the flags that are not keys of a file, and the
//! settings.

use std::path::PathBuf;

use clap::Args;
use despina_firmware::test_image::Job;
use despina_test_image::{Fault, Faults};

use crate::host::folder::GuestFolder;
use crate::settings::Settings;

#[derive(Args)]
#[command(arg_required_else_help = true)]
pub(crate) struct Arguments {
    /// A folder from `despina create`, or a TOML file whose keys are the flags below. A flag
    /// replaces the key of its name
    #[arg(value_name = "DIR|VM.toml")]
    pub(super) file: Option<PathBuf>,

    /// Print the configuration that results, as TOML, name what would keep it from starting, and
    /// start nothing
    #[arg(long)]
    pub(super) dry_run: bool,

    /// Give a guest new UEFI variables or a new TPM in place of those that are missing. It never
    /// replaces any
    #[arg(long)]
    pub(super) new_state: bool,

    /// Go on with the machine that `despina ctl suspend FILE` has saved. The guest's last one is
    /// resumed without this
    #[arg(long, value_name = "FILE")]
    pub(super) resume: Option<PathBuf>,

    /// Boot a suspended guest afresh, as after a loss of power. Its saved memory is deleted, unless
    /// the run is ephemeral
    #[arg(long)]
    pub(super) discard_saved: bool,

    /// In place of the kernel, start a guest that only says so. The benchmarks need one for every
    /// host
    #[arg(long, hide = true, requires = "kernel")]
    idle_guest: bool,

    /// The same, with a guest that draws a desktop, and checks it each time that the GPU is lost
    #[arg(long, hide = true, requires = "kernel")]
    drawing_guest: bool,

    /// The same, with a guest that also overwrites its disk, answers on the network and uses a TPM
    #[arg(long, hide = true, requires = "kernel")]
    pub(super) busy_guest: bool,

    #[command(flatten)]
    flags: Settings,
}

impl Arguments {
    /// The guest's folder, if that or the configuration file in it has been named.
    pub(super) fn folder(&self) -> Option<GuestFolder> {
        GuestFolder::named_by(self.file.as_deref()?)
    }

    pub(super) fn configuration(&self) -> Option<PathBuf> {
        self.file
            .as_deref()
            .map(GuestFolder::configuration_named_by)
    }

    /// What the test image is to do, if that is the guest.
    pub(super) fn test_job(&self) -> Option<Job<'static>> {
        let endless = Faults {
            first: Fault::Kill,
            kills: u64::MAX,
        };
        if self.busy_guest {
            Some(Job::Busy(endless))
        } else if self.drawing_guest {
            Some(Job::Recovery(endless))
        } else {
            self.idle_guest.then_some(Job::Nothing)
        }
    }
}
