//! `despina run`: boots a guest.

mod advice;
mod assemble;
mod dry_run;
mod firmware;
mod new_files;
mod plan;
mod state;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::{ArgMatches, Args};
use despina_firmware::test_image::{self, Job};
use despina_firmware::{linux, uefi};
use despina_gpu::Shown;
use despina_viewer::GuestConsole;
use despina_vmm::{Board, Ending, Exit, Machine, Remote, Signals};

use self::assemble::Assembly;
use self::plan::{Plan, Problems};
use crate::control;
use crate::picture::save_png;
use crate::settings::Settings;
use crate::window::PendingWindow;

#[derive(Args)]
#[command(arg_required_else_help = true)]
pub(crate) struct Arguments {
    /// A TOML file whose keys are the flags below. A flag replaces the key of its name
    #[arg(value_name = "VM.toml")]
    file: Option<PathBuf>,

    /// Print the configuration that results, as TOML, name what would keep it from starting, and
    /// start nothing
    #[arg(long)]
    dry_run: bool,

    /// Give a guest new UEFI variables or a new TPM in place of those that are missing. It never
    /// replaces any
    #[arg(long)]
    new_state: bool,

    /// In place of the kernel, start a guest that only says so. The benchmarks need one for every
    /// host
    #[arg(long, hide = true, requires = "kernel")]
    idle_guest: bool,

    #[command(flatten)]
    flags: Settings,
}

pub(crate) fn run(arguments: &Arguments, matches: &ArgMatches) -> Result<()> {
    let settings = Settings::resolve(arguments.file.as_deref(), matches).inspect_err(|error| {
        if let Some(wrong_usage) = error.downcast_ref::<clap::Error>() {
            wrong_usage.exit();
        }
    })?;
    crate::refuse(settings.conflict());
    if arguments.dry_run {
        return dry_run::run(arguments, &settings);
    }
    let mut problems = Problems::default();
    let plan = plan::make(arguments, &settings, &mut problems);
    if let Some(first) = problems.0.into_iter().next() {
        return Err(first);
    }
    let Ending { exit, screen } = boot(
        arguments,
        &settings,
        plan.expect("a part is only missing after a problem"),
    )?;

    let saved = settings
        .png
        .as_deref()
        .map_or(Ok(()), |path| save_last_picture(screen, path));
    if let (Err(error), false) = (&saved, exit == Exit::PoweredOff) {
        log::error!("{error:#}");
    }
    match exit {
        Exit::PoweredOff => saved,
        Exit::TimedOut => {
            bail!("the guest was still running when its time ran out. Its disks are flushed")
        }
        Exit::Forced => {
            bail!("the guest did not power off, and was stopped. Its disks are flushed")
        }
        Exit::Crashed(cause) => bail!("the guest crashed: {cause}"),
    }
}

fn boot(arguments: &Arguments, settings: &Settings, plan: Plan<'_>) -> Result<Ending> {
    let Plan {
        kernel,
        firmware,
        state,
        protected,
    } = plan;
    let kernel = Arc::new(kernel);
    let foreign_disk = state.used_disk_with_new_tpm();
    let sandbox = settings.renderers.neptune.prepare_process()?;
    crate::logging::spool()?;
    let window = PendingWindow::start(settings.viewers.display, sandbox);
    let mut assembly = Assembly::default();
    let hardware = assembly.hardware(settings, &state, firmware.as_ref(), &kernel)?;
    if let (Some(disk), Some(_)) = (foreign_disk, &hardware.tpm) {
        advice::for_new_tpm(disk);
    }
    if settings.kernel.is_none() {
        advice::for_windows(
            settings,
            &hardware,
            firmware.as_ref().map(|firmware| &firmware.description),
        )?;
    }

    let remote = Remote::new()?;
    let console = GuestConsole::new(&hardware, &remote);
    let _vnc = settings.viewers.serve_vnc(&console)?;
    let _window = window.open(
        &console,
        settings
            .viewers
            .window_options(title(settings), settings.control.as_deref()),
    )?;
    advice::if_unseen(settings);
    Signals::catch_for_good()?;
    let serial_log = assembly.serial_log.clone();
    let _control = settings
        .control
        .as_deref()
        .map(|path| control::serve(path, console, serial_log, sandbox, protected))
        .transpose()?;

    let first_boot = Once::new();
    let load = |board: &Board| {
        let entry = match firmware {
            _ if arguments.idle_guest => {
                test_image::load(&board.memory, &board.description.layout, Job::Nothing)
            }
            Some(_) => uefi::load(&board.memory, &board.description),
            None => linux::load(&board.memory, &board.description, &kernel),
        }?;
        first_boot.call_once(|| {
            assembly.commit();
            state.record();
        });
        Ok(entry)
    };
    let timeout = settings
        .timeout
        .map(|seconds| Duration::from_secs(seconds.into()));
    Ok(Machine::new(hardware, remote)?.run(load, timeout)?)
}

fn save_last_picture(screen: Shown, path: &Path) -> Result<()> {
    let picture = screen.picture.or(screen.picture_before_off);
    let picture = picture
        .with_context(|| format!("the guest showed no picture to save as {}", path.display()))?;
    save_png(picture.rows(), path)
}

fn title(settings: &Settings) -> String {
    let name = settings.disk.first().and_then(|disk| disk.path.file_stem());
    name.map_or("Despina".to_owned(), |name| {
        format!("{} - Despina", name.display())
    })
}
