//! Turns a plan into hardware: opens files, and starts the helper programs.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use despina_firmware::Kernel;
use despina_sandbox::Role;
use despina_viewer::sound::{HostAudio, WavFile};
use despina_vmm::disk::Disk;
use despina_vmm::tpm::Tpm;
use despina_vmm::usb::UsbDevices;
use despina_vmm::{Flash, Hardware, NvmeDrive, SerialOutput, Speaker, Uefi};
use tempfile::TempDir;

use super::firmware;
use super::new_files::NewFiles;
use super::state::{Part, State};
use crate::control::SerialLog;
use crate::settings::{Availability, Clock, Place, Settings, Switch};
use crate::spool::Spool;
use crate::{optional, outputs};

/// What a run holds beside its hardware. It must be dropped after that.
#[derive(Default)]
pub(super) struct Assembly {
    pub(super) serial_log: SerialLog,
    new_files: NewFiles,
    serial_file: Option<File>,
    audio_file: Option<File>,
    /// For variables and a TPM that last only for the run.
    scratch: Option<TempDir>,
}

impl Assembly {
    /// Call this before starting any thread. It ends with this thread confined.
    pub(super) fn hardware(
        &mut self,
        settings: &Settings,
        state: &State<'_>,
        firmware: Option<&firmware::Loaded>,
        kernel: &Arc<Kernel>,
    ) -> Result<Hardware> {
        let (mut hardware, _) = settings.renderers.hardware(
            settings.renderer,
            settings.memory().0,
            settings.hostmem,
        )?;
        crate::size::warn_if_large(settings.viewers.resolution);
        hardware.gpu.set_display_size(settings.viewers.resolution);
        hardware.cpus = settings.cpus();
        hardware.has_its = settings.its == Switch::On;
        hardware.uuid = settings.uuid.unwrap_or_default();
        if settings.rtc == Clock::Local {
            hardware.clock = despina_vmm::Clock::local();
        }
        hardware.network = settings.networking.start()?.map(Arc::new);

        let usb = hardware.usb.insert(UsbDevices::default());
        for (drive, path) in usb.drives.iter().zip(&settings.cdrom) {
            drive.insert(Arc::new(Disk::open_disc(path)?));
        }
        for (number, setting) in (1..).zip(&settings.disk) {
            let disk = self.new_files.open(&setting.path, || {
                Disk::open(&setting.path, &setting.options)
            })?;
            let serial = setting
                .serial
                .clone()
                .unwrap_or_else(|| format!("DESPINA{number}"));
            hardware.disks.push(NvmeDrive {
                disk: Arc::new(disk),
                serial,
            });
        }
        if let Some(firmware::Loaded { description, code }) = firmware {
            let path = state
                .variables
                .prepare(Part::Variables, || self.scratch())?;
            let variables = self.new_files.open(&path, || {
                Flash::open(&path, description.variables.as_deref(), code)
            })?;
            hardware.uefi = Some(Uefi {
                code: code.clone(),
                variables,
                kernel: kernel.clone(),
            });
            hardware.tpm = self.start_tpm(settings.tpm, state)?.map(Arc::new);
        }

        // Every helper program has started.
        despina_sandbox::confine(Role::Host)?;
        hardware.speaker = self.speaker(&settings.audio)?.map(Arc::new);
        let serial = self.serial_output(settings.serial.as_ref())?;
        hardware.serial = SerialOutput::new(self.serial_log.tee(serial));
        Ok(hardware)
    }

    /// Call this when nothing is left that could refuse the run. Until then, old outputs are whole,
    /// and new files would be removed again.
    pub(super) fn commit(&self) {
        self.new_files.keep();
        if let Err(error) = self.clear_outputs() {
            log::warn!(
                "cannot start the serial port's log or the sound's recording afresh: {error}"
            );
        }
    }

    fn clear_outputs(&self) -> io::Result<()> {
        if let Some(file) = &self.serial_file {
            outputs::clear(file)?;
        }
        if let Some(file) = &self.audio_file {
            outputs::clear(file)?;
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
        // A guest that has had one may keep its disk's key there.
        let is_required = wanted == Availability::On || state.tpm.existing().is_some();
        optional(
            is_required,
            "the guest has no TPM",
            self.new_files.open(&folder, || Tpm::start(&folder)),
        )
    }

    fn speaker(&mut self, audio: &Place) -> Result<Option<Speaker>> {
        let speaker = match audio {
            Place::File(path) => {
                let file = self.new_files.open(path, || outputs::open(path))?;
                self.audio_file = Some(file.try_clone()?);
                Speaker::new(WavFile::new(file))
            }
            Place::Word("none") => return Ok(None),
            Place::Word("host") => Speaker::new(HostAudio::open()?),
            Place::Word(_) => Speaker::new(HostAudio::default()),
        };
        Ok(Some(speaker?))
    }

    fn serial_output(&mut self, serial: Option<&Place>) -> Result<Box<dyn Write + Send>> {
        Ok(match serial {
            Some(Place::File(path)) => {
                let file = self.new_files.open(path, || outputs::open(path))?;
                self.serial_file = Some(file.try_clone()?);
                Box::new(Spool::new("serial", file)?)
            }
            Some(Place::Word("stdout")) => Box::new(Spool::to_stream("serial", io::stdout())?),
            _ => Box::new(io::sink()),
        })
    }
}
