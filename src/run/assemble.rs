//! Turns a plan into hardware: opens files, and starts the helper programs.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use despina_firmware::Kernel;
use despina_sandbox::Role;
use despina_supervisor::Supervisor;
use despina_viewer::sound::{HostAudio, WavFile};
use despina_vmm::disk::Disk;
use despina_vmm::tpm::Tpm;
use despina_vmm::usb::UsbDevices;
use despina_vmm::{AudioOutput, Flash, Hardware, NvmeDrive, SerialOutput, Uefi};
use tempfile::TempDir;

use super::firmware;
use super::new_files::NewFiles;
use crate::control::SerialLog;
use crate::output::files;
use crate::output::spool::Spool;
use crate::settings::Settings;
use crate::state::{Part, State};
use crate::subsystems::optional::optional;
use crate::values::choices::{Availability, Clock, Switch};
use crate::values::word_or_path::WordOrPath;

/// What a run holds beside its hardware. It must be dropped after that.
#[derive(Default)]
pub(super) struct Assembly {
    pub(super) serial_log: SerialLog,
    pub(super) supervisor: Option<Supervisor>,
    new_files: NewFiles,
    serial_file: Option<File>,
    audio_file: Option<File>,
    /// A folder for variables and a TPM that last only for the run.
    scratch: Option<TempDir>,
}

impl Assembly {
    /// Builds the machine's hardware. When this returns, the calling thread is confined.
    pub(super) fn hardware(
        &mut self,
        settings: &Settings,
        state: &State<'_>,
        firmware: Option<&firmware::Loaded>,
        kernel: &Arc<Kernel>,
        can_use_tpm: bool,
    ) -> Result<Hardware> {
        let ram_size = settings.memory().0;
        let graphics =
            settings
                .renderers
                .graphics(settings.renderer, ram_size, settings.hostmem)?;
        self.supervisor = graphics.supervisor;
        let mut hardware = graphics.hardware;
        settings.viewers.set_monitor(&hardware.gpu);

        hardware.cpus = settings.cpus();
        hardware.has_its = settings.its == Switch::On;
        hardware.uuid = settings.uuid.unwrap_or_default();
        if settings.rtc == Clock::Local {
            hardware.clock = despina_vmm::Clock::local();
        }
        hardware.network = settings.networking.start()?.map(Arc::new);

        hardware.shares = settings.guest_tools.start_shares()?;
        hardware.is_ram_shareable |= !hardware.shares.is_empty();

        attach_discs(settings, &mut hardware)?;
        self.attach_disks(settings, &mut hardware)?;
        if let Some(firmware) = firmware {
            hardware.uefi = Some(self.uefi(firmware, state, kernel)?);
        }
        if can_use_tpm {
            hardware.tpm = self.start_tpm(settings.tpm, state)?.map(Arc::new);
        }

        // Every helper program has started, so this thread can give up starting programs.
        despina_sandbox::confine(Role::Host)?;
        hardware.audio_output = self.audio_output(&settings.audio)?.map(Arc::new);
        hardware.audio_input = settings.peripherals.audio_input()?.map(Arc::new);
        let serial = self.serial_output(settings.serial.as_ref())?;
        hardware.serial = SerialOutput::new(self.serial_log.tee(serial));
        Ok(hardware)
    }

    pub(super) fn attach_disks(&self, settings: &Settings, hardware: &mut Hardware) -> Result<()> {
        for (number, setting) in (1..).zip(&settings.disk) {
            let path = &setting.path;
            let disk = if settings.ephemeral && !setting.options.is_read_only {
                let size = setting.options.size.unwrap_or(0);
                Disk::open(path, &setting.options.for_reading())?.into_ephemeral(size)?
            } else {
                self.new_files
                    .open(path, || Disk::open(path, &setting.options))?
            };
            let serial = match &setting.serial {
                Some(serial) => serial.clone(),
                None => format!("DESPINA{number}"),
            };
            hardware.disks.push(NvmeDrive {
                disk: Arc::new(disk),
                serial,
            });
        }
        Ok(())
    }

    fn uefi(
        &mut self,
        firmware: &firmware::Loaded,
        state: &State<'_>,
        kernel: &Arc<Kernel>,
    ) -> Result<Uefi> {
        let path = state
            .variables
            .prepare(Part::Variables, || self.scratch())?;
        let template = firmware.description.variables.as_deref();
        let variables = self
            .new_files
            .open(&path, || Flash::open(&path, template, &firmware.code))?;
        Ok(Uefi {
            code: firmware.code.clone(),
            variables,
            kernel: kernel.clone(),
            uses_smm: firmware.description.needs_smm,
        })
    }

    /// Call this when nothing is left that could refuse the run. Until then, old outputs are whole,
    /// and new files would be removed again.
    pub(super) fn commit(&self) {
        self.keep_new_files();
        if let Err(error) = self.clear_outputs() {
            log::warn!(
                "cannot start the serial port's log or the sound's recording afresh: {error}"
            );
        }
    }

    pub(super) fn keep_new_files(&self) {
        self.new_files.keep();
    }

    fn clear_outputs(&self) -> io::Result<()> {
        if let Some(file) = &self.serial_file {
            files::clear(file)?;
        }
        if let Some(file) = &self.audio_file {
            files::clear(file)?;
            WavFile::new(file.try_clone()?).write_header()?;
        }
        Ok(())
    }

    fn scratch(&mut self) -> Result<PathBuf> {
        let folder = match self.scratch.take() {
            Some(folder) => folder,
            None => TempDir::with_prefix("despina-").context("cannot make a temporary folder")?,
        };
        Ok(self.scratch.insert(folder).path().to_owned())
    }

    fn start_tpm(&mut self, wanted: Availability, state: &State<'_>) -> Result<Option<Tpm>> {
        if wanted == Availability::Off {
            return Ok(None);
        }
        let folder = state.tpm.prepare(Part::Tpm, || self.scratch())?;
        // A guest that has had a TPM may keep its disk's key there.
        let is_required = wanted == Availability::On || state.tpm.existing().is_some();
        let tpm = self.new_files.open(&folder, || Tpm::start(&folder));
        optional(is_required, "the guest has no TPM", tpm)
    }

    fn audio_output(&mut self, audio: &WordOrPath) -> Result<Option<AudioOutput>> {
        let output = match audio {
            WordOrPath::File(path) => {
                let file = self.new_files.open(path, || files::open(path))?;
                self.audio_file = Some(file.try_clone()?);
                AudioOutput::new(WavFile::new(file))
            }
            WordOrPath::Word("none") => return Ok(None),
            WordOrPath::Word("host") => AudioOutput::new(HostAudio::open()?),
            WordOrPath::Word(_) => AudioOutput::new(HostAudio::default()),
        };
        Ok(Some(output?))
    }

    fn serial_output(&mut self, serial: Option<&WordOrPath>) -> Result<Box<dyn Write + Send>> {
        Ok(match serial {
            Some(WordOrPath::File(path)) => {
                let file = self.new_files.open(path, || files::open(path))?;
                self.serial_file = Some(file.try_clone()?);
                Box::new(Spool::new("serial", file)?)
            }
            Some(WordOrPath::Word("stdout")) => Box::new(Spool::to_stream("serial", io::stdout())?),
            _ => Box::new(io::sink()),
        })
    }
}

fn attach_discs(settings: &Settings, hardware: &mut Hardware) -> Result<()> {
    let usb = hardware.usb.insert(UsbDevices::default());
    for (drive, path) in usb.drives.iter().zip(&settings.cdrom) {
        drive.insert(Arc::new(Disk::open_disc(path)?));
    }
    Ok(())
}
