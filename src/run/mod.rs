//! `despina run`: boots a guest.

mod advice;
mod assemble;
mod spool;

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgMatches, Args};
use despina_firmware::test_image::{self, Job};
use despina_firmware::{Architecture, linux, uefi};
use despina_viewer::Seat;
use despina_vmm::{Board, Ending, Exit, Machine, Remote};

use self::assemble::Assembly;
use crate::control;
use crate::picture::save_png;
use crate::settings::{Place, Settings};

#[derive(Args)]
#[command(arg_required_else_help = true)]
pub(crate) struct Arguments {
    /// A TOML file whose keys are the flags below. A flag replaces the key of its name
    #[arg(value_name = "VM.toml")]
    file: Option<PathBuf>,

    /// Print the configuration that results, as TOML, and start nothing
    #[arg(long)]
    dry_run: bool,

    /// In place of the kernel, start a guest that only says so. The benchmarks need one for every host
    #[arg(long, hide = true, requires = "kernel")]
    idle_guest: bool,

    #[command(flatten)]
    flags: Settings,
}

pub(crate) fn run(arguments: &Arguments, matches: &ArgMatches) -> Result<()> {
    let settings = Settings::resolve(arguments.file.as_deref(), matches)?;
    crate::refuse(settings.conflict());
    if arguments.dry_run {
        return Ok(write!(io::stdout(), "{}", toml::to_string(&settings)?)?);
    }
    let media = assemble::open_media(&settings)?;
    if arguments.idle_guest {
        Machine::check_host()?;
    } else {
        let can_start = Architecture::HOST == Architecture::Arm64 || settings.firmware != Place::NONE;
        ensure!(can_start, "on x86-64, a kernel needs firmware. Leave out --firmware none");
        Machine::check_host_for_stock_guests()?;
    }
    let sandbox = settings.renderers.neptune.prepare_process()?;
    let Assembly { hardware, kernel, serial_log, firmware, scratch: _scratch } = assemble::assemble(&settings, media)?;
    if settings.kernel.is_none() {
        advice::for_windows(&settings, &hardware, firmware.as_ref())?;
    }

    let remote = Remote::new()?;
    let seat = Seat::new(&hardware, &remote);
    let _vnc = settings.viewers.serve_vnc(&seat)?;
    let _window = settings.viewers.open_window(title(&settings), &seat, true)?;
    advice::if_unseen(&settings);
    let _control =
        settings.control.as_deref().map(|path| control::serve(path, seat, serial_log, sandbox)).transpose()?;
    let load = |board: &Board| match firmware {
        _ if arguments.idle_guest => test_image::load(&board.memory, &board.description.layout, Job::Nothing),
        Some(_) => uefi::load(&board.memory, &board.description),
        None => linux::load(&board.memory, &board.description, &kernel),
    };
    let timeout = settings.timeout.map(|seconds| Duration::from_secs(seconds.into()));
    let Ending { exit, screen } = Machine::new(hardware, remote)?.run(load, timeout)?;

    let saved = settings.png.as_deref().map_or(Ok(()), |path| {
        let picture = screen.picture.or(screen.picture_before_off).context("the guest showed no picture to save")?;
        save_png(picture.rows(), path)
    });
    match exit {
        Exit::PoweredOff => saved,
        Exit::TimedOut => bail!("the guest was still running when its time ran out. Its disks are flushed"),
        Exit::Forced => bail!("the guest did not power off, and was stopped. Its disks are flushed"),
        Exit::Crashed(cause) => bail!("the guest crashed: {cause}"),
    }
}

fn title(settings: &Settings) -> String {
    let name = settings.disk.first().and_then(|disk| disk.path.file_stem());
    name.map_or("Despina".to_owned(), |name| format!("{} - Despina", name.display()))
}
