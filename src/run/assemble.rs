//! Turns settings into hardware: opens files, finds firmware, and starts the helper programs.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use despina_firmware::descriptors::{self, Firmware, Installed};
use despina_firmware::{Architecture, Kernel};
use despina_sandbox::Role;
use despina_viewer::sound::{HostAudio, WavFile};
use despina_vmm::disk::{Disk, Options};
use despina_vmm::tpm::Tpm;
use despina_vmm::usb::UsbDevices;
use despina_vmm::{Flash, Hardware, NvmeDrive, Rom, SerialOutput, Speaker, Uefi};
use tempfile::TempDir;

use super::spool::Spool;
use crate::control::SerialLog;
use crate::settings::{Availability, Clock, Place, SecureBoot, Settings, Switch};
use crate::{optional, whole_file};

/// What the user has named for the guest to boot from. A mistake in these is the likeliest, so it is found first.
pub(super) struct Media {
    disks: Vec<NvmeDrive>,
    discs: Vec<Arc<Disk>>,
    kernel: Kernel,
}

pub(super) struct Assembly {
    pub(super) hardware: Hardware,
    pub(super) kernel: Arc<Kernel>,
    pub(super) firmware: Option<Firmware>,
    pub(super) serial_log: SerialLog,
    /// For the variables and the TPM of a guest that has nowhere to keep them.
    pub(super) scratch: TempDir,
}

pub(super) fn open_media(settings: &Settings) -> Result<Media> {
    let read = |path: Option<&Path>| {
        let Some(path) = path else { return Ok(Vec::new()) };
        whole_file::read(path, settings.memory)?
            .with_context(|| format!("cannot use {}: it is larger than the guest's memory", path.display()))
    };
    let (image, initrd) = (read(settings.kernel.as_deref())?, read(settings.initrd.as_deref())?);
    let kernel = Kernel { image, initrd, cmdline: settings.cmdline.clone().unwrap_or_default() };
    let discs = settings.cdrom.iter().map(|path| Disk::open(path, &Options::READ_ONLY).map(Arc::new));
    let mut media = Media { disks: Vec::new(), discs: discs.collect::<Result<_, _>>()?, kernel };
    for (number, setting) in (1..).zip(&settings.disk) {
        let name = setting.path.display();
        ensure!(
            setting.options.size.is_some() || !matches!(setting.path.try_exists(), Ok(false)),
            "cannot use {name}: there is no such file. To make a new disk, add its size, as in {name},size=64G"
        );
        let disk = Arc::new(Disk::open(&setting.path, &setting.options)?);
        ensure!(disk.size() >= 512, "cannot use {name}: it is empty");
        media
            .disks
            .push(NvmeDrive { disk, serial: setting.serial.clone().unwrap_or_else(|| format!("DESPINA{number}")) });
    }
    Ok(media)
}

pub(super) fn assemble(settings: &Settings, media: Media) -> Result<Assembly> {
    let firmware = (settings.firmware != Place::NONE).then(|| find_firmware(settings)).transpose()?;
    // This comes before any thread starts.
    let (mut hardware, _) = settings.renderers.hardware(settings.renderer, settings.memory.0, settings.hostmem)?;
    crate::size::warn_if_large(settings.viewers.resolution);
    hardware.gpu.set_display_size(settings.viewers.resolution);
    hardware.cpus = settings.cpus();
    hardware.has_its = settings.its == Switch::On;
    hardware.uuid = settings.uuid.unwrap_or_default();
    hardware.disks = media.disks;
    if settings.rtc == Clock::Local {
        hardware.clock = despina_vmm::Clock::local();
    }
    let usb = hardware.usb.insert(UsbDevices::default());
    usb.drives.iter().zip(media.discs).for_each(|(drive, disc)| drive.insert(disc));

    let (kernel, scratch) = (Arc::new(media.kernel), TempDir::with_prefix("despina-")?);
    if let Some(firmware) = &firmware {
        let code = Rom::load(&firmware.code, hardware.architecture)?;
        let vars = settings.vars.clone().unwrap_or_else(|| scratch.path().join("vars.fd"));
        let variables = Flash::open(&vars, firmware.variables.as_deref(), &code)?;
        hardware.uefi = Some(Uefi { code, variables, kernel: kernel.clone() });
        hardware.tpm = start_tpm(settings, scratch.path())?.map(Arc::new);
    }
    hardware.network = settings.networking.start()?.map(Arc::new);

    // Every helper program has started.
    despina_sandbox::confine(Role::Host)?;
    hardware.speaker = speaker(&settings.audio)?.map(Arc::new);
    let output: Box<dyn Write + Send> = match &settings.serial {
        Some(Place::File(path)) => {
            Box::new(Spool::new(File::create(path).with_context(|| format!("cannot write {}", path.display()))?)?)
        }
        Some(Place::Word("stdout")) => Box::new(Spool::new(io::stdout())?),
        _ => Box::new(io::sink()),
    };
    let serial_log = SerialLog::default();
    hardware.serial = SerialOutput::new(serial_log.tee(output));
    Ok(Assembly { hardware, kernel, firmware, serial_log, scratch })
}

fn find_firmware(settings: &Settings) -> Result<Firmware> {
    let wanted = match settings.secure_boot {
        SecureBoot::Off => descriptors::SecureBoot::Off,
        SecureBoot::Capable => descriptors::SecureBoot::Capable,
        SecureBoot::On => descriptors::SecureBoot::On,
    };
    let installed = Installed::find(Architecture::HOST);
    Ok(settings.firmware.path().map_or_else(|| installed.choose(wanted), |code| installed.named(code, wanted))?)
}

fn speaker(audio: &Place) -> Result<Option<Speaker>> {
    let speaker = match audio {
        Place::File(path) => {
            Speaker::new(WavFile::create(path).with_context(|| format!("cannot write {}", path.display()))?)
        }
        Place::Word("none") => return Ok(None),
        Place::Word("host") => Speaker::new(HostAudio::open()?),
        Place::Word(_) => Speaker::new(HostAudio::default()),
    };
    Ok(Some(speaker?))
}

fn start_tpm(settings: &Settings, scratch: &Path) -> Result<Option<Tpm>> {
    if settings.tpm == Availability::Off {
        return Ok(None);
    }
    let state = settings.tpm_state.clone().unwrap_or_else(|| scratch.join("tpm"));
    // A guest that has had one may keep its disk's key there.
    optional(settings.tpm == Availability::On || state.exists(), "the guest has no TPM", Tpm::start(&state))
}
