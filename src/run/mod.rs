//! `despina run`: boots a guest.
//!
//! A run has three steps. `plan` checks all that it can without changing a file. `assemble` opens
//! the files and starts the helper programs, in a way that can still be undone. Only when the guest
//! is loaded does the run commit to them. `resume` goes on from a saved machine, where there is
//! one. `install` changes the discs of a guest that is installing Windows.

mod advice;
mod arguments;
mod assemble;
mod dry_run;
mod firmware;
mod install;
mod new_files;
mod plan;
mod resume;
mod serial_input;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use clap::ArgMatches;
use despina_firmware::{linux, test_image, uefi};
use despina_gpu::Shown;
use despina_viewer::GuestConsole;
use despina_vmm::{Board, Exit, Machine, MachineHandle, RunOutcome, Signals};

pub(crate) use self::arguments::Arguments;
use self::assemble::Assembly;
use self::install::Install;
use self::plan::{Plan, Problems};
use self::resume::Run;
use crate::control::{self, Controlled};
use crate::host::exit;
use crate::host::folder::GuestFolder;
use crate::output::logging;
use crate::output::picture::save_png;
use crate::saved::{self, Lock, Notes, Saver, Store};
use crate::settings::Settings;
use crate::subsystems::window::PendingWindow;

pub(crate) fn run(arguments: &Arguments, matches: &ArgMatches) -> Result<()> {
    let settings = resolve_settings(arguments, matches)?;
    if arguments.dry_run {
        return dry_run::run(arguments, &settings);
    }

    let store = Store::of(&settings, arguments.configuration().as_deref());
    let lock = store
        .as_ref()
        .map(saved::open_shared)
        .transpose()?
        .flatten();

    let mut problems = Problems::default();
    let plan = plan::make(arguments, &settings, store.as_ref(), &mut problems);
    if let Some(first) = problems.0.into_iter().next() {
        return Err(first);
    }
    let plan = plan.expect("a part is only missing after a problem");
    let RunOutcome { exit, screen } = boot(arguments, &settings, plan, store, lock)?;

    let saved = match &settings.png {
        Some(path) => save_last_picture(screen, path),
        None => Ok(()),
    };
    // Only one error can be returned, and how the guest ended matters more.
    if let Err(error) = &saved
        && !matches!(exit, Exit::PoweredOff | Exit::Suspended)
    {
        log::error!("{error:#}");
    }
    match exit {
        Exit::PoweredOff | Exit::Suspended => saved,
        Exit::TimedOut => {
            bail!("the guest was still running when its time ran out. Its disks are flushed")
        }
        Exit::Forced | Exit::Replaced => {
            bail!("the guest did not power off, and was stopped. Its disks are flushed")
        }
        Exit::Crashed(cause) => bail!("the guest crashed: {cause}"),
    }
}

/// Joins the file and the flags. Wrong usage ends the process here, with its own status.
fn resolve_settings(arguments: &Arguments, matches: &ArgMatches) -> Result<Settings> {
    let resolved = match arguments.file.as_deref() {
        Some(path) if path.is_dir() => Settings::resolve_folder(&GuestFolder::new(path), matches),
        file => Settings::resolve(file, matches),
    };
    let settings = match resolved {
        Ok(settings) => settings,
        Err(error) => match error.downcast_ref::<clap::Error>() {
            Some(wrong_usage) => wrong_usage.exit(),
            None => return Err(error),
        },
    };
    exit::if_conflict(settings.conflict());
    Ok(settings)
}

/// Builds the machine and its viewers, and runs the guest until it stops.
fn boot(
    arguments: &Arguments,
    settings: &Settings,
    plan: Plan<'_>,
    store: Option<Store>,
    lock: Option<Lock>,
) -> Result<RunOutcome> {
    let Plan {
        kernel,
        firmware,
        state,
        files,
        suspended,
        protected,
    } = plan;
    if let (Some(store), Some(lock), false) = (&store, &lock, settings.ephemeral)
        && let Err(error) = saved::remove_leftovers(store, lock, &files)
    {
        log::warn!("cannot remove what an interrupted save or restore has left: {error}");
    }
    let kernel = Arc::new(kernel);
    let foreign_disk = state.used_disk_with_new_tpm();

    let sandbox = settings.renderers.neptune.prepare_process()?;
    logging::spool()?;
    let window = PendingWindow::start(settings.viewers.display, sandbox);

    let mut assembly = Assembly::default();
    // Any other guest learns of its TPM from firmware.
    let can_use_tpm = firmware.is_some() || arguments.busy_guest;
    let mut hardware =
        assembly.hardware(settings, &state, firmware.as_ref(), &kernel, can_use_tpm)?;
    let has_viewer = settings.viewers.has_viewer();
    let agents = settings
        .guest_tools
        .connect_agents(&mut hardware, has_viewer)?;
    let install = match arguments.folder() {
        Some(folder) => Install::find(folder, settings, &hardware)?,
        None => None,
    };
    if let Some(disk) = foreign_disk
        && hardware.tpm.is_some()
    {
        advice::for_new_tpm(disk);
    }
    if settings.kernel.is_none() {
        let description = firmware.as_ref().map(|firmware| &firmware.description);
        let installs = !settings.cdrom.is_empty() || install.is_some();
        advice::for_windows(installs, &hardware, description)?;
    }

    let remote = MachineHandle::new()?;
    let console = GuestConsole {
        clipboard: agents.clipboard,
        ..GuestConsole::new(&hardware, &remote)
    };
    let _vnc = settings.viewers.serve_vnc(&console)?;
    let control_path = settings.control.as_deref();
    let window_options = settings
        .viewers
        .window_options(title(arguments, settings), control_path);
    let _window = window.open(&console, window_options)?;
    advice::if_unseen(settings);

    Signals::catch_for_good()?;
    let _terminal = serial_input::connect(settings, &hardware.serial_input)?;
    let lent_devices = settings.peripherals.connect(&console.usb)?;
    let _last_picture = settings.png.is_some().then(|| console.pixels());
    let saver = Arc::new(Saver {
        store,
        files,
        notes: Notes::new(&hardware, &kernel),
        obstacle: Box::new(obstacle_to_saving(settings, install.as_ref())),
        machine: remote.clone(),
        agent: agents.guest_agent.clone(),
        meter: Default::default(),
        restore: Default::default(),
        fitting_notes: Default::default(),
    });
    let controlled = Controlled {
        pass_through: lent_devices.0.clone(),
        console,
        serial_log: assembly.serial_log.clone(),
        serial_input: hardware.serial_input.clone(),
        agent: agents.guest_agent.clone(),
        supervisor: assembly.supervisor.clone(),
        sandbox,
        protected,
        saver: saver.clone(),
    };
    let _control = control_path
        .map(|path| control::serve(path, controlled))
        .transpose()?;
    if let Some(install) = &install {
        install.follow(agents.guest_agent, remote.clone())?;
    }

    // The machine calls this for each boot, as every restart gets a new board.
    let load = |board: &Board| {
        let entry = if let Some(job) = arguments.test_job() {
            test_image::load(&board.memory, &board.description.layout, job)?
        } else if firmware.is_some() {
            uefi::load(&board.memory, &board.description)?
        } else {
            linux::load(&board.memory, &board.description, &kernel)?
        };
        if let Some(install) = &install {
            install.change_discs();
        }
        Ok(entry)
    };
    let run = Run {
        arguments,
        settings,
        kernel: &kernel,
        firmware: firmware.as_ref(),
        state: &state,
        assembly: &assembly,
        saver: &saver,
        lock: lock.into(),
        has_started: false.into(),
    };
    let outcome = run.until_stopped(Machine::new(hardware, remote)?, suspended, load);
    if let Err(error) = saver.keep_saved_machine_fitting() {
        log::warn!("the guest's disks may no longer fit its saved machine: {error}");
    }
    outcome
}

fn obstacle_to_saving(
    settings: &Settings,
    install: Option<&Install>,
) -> impl Fn() -> Option<&'static str> + use<> {
    let is_ephemeral = settings.ephemeral;
    let is_installing = install.map(Install::watcher);
    move || {
        if is_ephemeral {
            Some("it is ephemeral, so what it has written to its disks is not kept")
        } else if is_installing.as_ref().is_some_and(|check| check()) {
            Some("Windows is still being installed")
        } else {
            None
        }
    }
}

fn save_last_picture(screen: Shown, path: &Path) -> Result<()> {
    let picture = screen.picture.or(screen.picture_before_off);
    let picture = picture
        .with_context(|| format!("the guest showed no picture to save as {}", path.display()))?;
    save_png(picture.rows(), path)
}

/// Names the guest after its folder, or else its first disk.
fn title(arguments: &Arguments, settings: &Settings) -> String {
    let folder = arguments
        .folder()
        .and_then(|it| it.path().canonicalize().ok());
    let name = match &folder {
        Some(folder) => folder.file_name(),
        None => settings.disk.first().and_then(|disk| disk.path.file_stem()),
    };
    match name {
        Some(name) => format!("{} - Despina", name.display()),
        None => "Despina".to_owned(),
    }
}
