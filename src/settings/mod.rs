//! What `despina run` can be told. Each option is a flag, and a key of the same name in a configuration file.

mod disk;
mod file;
#[cfg(test)]
pub(crate) mod fuzz;
mod values;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, path, thread};

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, Parser};
use despina_firmware::Architecture;
use despina_vmm::{CpuCount, HostmemSize};
use serde::Serialize;
use uuid::Uuid;

pub(crate) use self::disk::DiskSetting;
pub(crate) use self::values::{
    Availability, Clock, Display, Place, Renderer, Sandbox, SecureBoot, Spelled, Switch, VncPlace, host_address,
};
use crate::graphics::Renderers;
use crate::network::Networking;
use crate::size::{self, Size};
use crate::viewers::Viewers;

#[derive(Parser, Serialize)]
#[command(no_binary_name = true, about = None)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Settings {
    /// The number of CPUs [default: the host's, from 2 to 4]
    #[arg(long, value_name = "COUNT", value_parser = values::cpus, help_heading = "Machine")]
    #[serde(serialize_with = "values::cpus_as_number")]
    cpus: Option<CpuCount>,

    /// The size of RAM
    #[arg(long, value_name = "SIZE", default_value = "4G", value_parser = size::memory, help_heading = "Machine")]
    #[serde(serialize_with = "Spelled::write")]
    pub(crate) memory: Size,

    /// The time that the guest's clock shows. Windows expects local time, and Linux UTC
    #[arg(long, value_name = "KIND", default_value = "local", ignore_case = true, help_heading = "Machine")]
    pub(crate) rtc: Clock,

    /// The machine's identity [default: all zeros, as in QEMU]
    #[arg(long, value_name = "UUID", help_heading = "Machine")]
    #[serde(serialize_with = "Spelled::write", skip_serializing_if = "Option::is_none")]
    pub(crate) uuid: Option<Uuid>,

    /// ARM64's message-signalled interrupts. Turn them off if a build of Windows from before 2024 hangs at its logo
    #[arg(long, value_name = "STATE", default_value = "on", ignore_case = true, help_heading = "Machine")]
    pub(crate) its: Switch,

    /// An NVMe disk, raw or qcow2. Repeat it for up to eight; the first that can boot does
    ///
    /// Options follow, with commas: size=64G makes the image if there is none, format=raw|qcow2, serial=TEXT,
    /// read-only, and trust-backing, which allows backing files outside the image's folder.
    #[arg(long, value_name = "FILE[,OPTION...]", help_heading = "Drives")]
    #[serde(serialize_with = "Spelled::write_all")]
    pub(crate) disk: Vec<DiskSetting>,

    /// An ISO image in a USB drive. Repeat it for a second. It boots if no disk can
    #[arg(long, value_name = "FILE", help_heading = "Drives")]
    pub(crate) cdrom: Vec<PathBuf>,

    /// UEFI code. With none, an ARM64 --kernel starts directly, with a device tree and no ACPI
    #[arg(long, value_name = "auto|none|FILE", default_value = "auto", value_parser = Place::parser(&["auto", "none"]), help_heading = "Firmware")]
    pub(crate) firmware: Place,

    /// Which of the distribution's firmware to use, and what new variables start as
    #[arg(long, value_name = "STATE", default_value = "capable", ignore_case = true, help_heading = "Firmware")]
    pub(crate) secure_boot: SecureBoot,

    /// The UEFI variables, made if need be [default: the first writable disk's name with .vars.fd]
    #[arg(long, value_name = "FILE", help_heading = "Firmware")]
    pub(crate) vars: Option<PathBuf>,

    /// A TPM 2.0, through swtpm
    #[arg(long, value_name = "STATE", default_value = "auto", ignore_case = true, help_heading = "Firmware")]
    pub(crate) tpm: Availability,

    /// The TPM's state, made if need be [default: the first writable disk's name with .tpm]
    #[arg(long, value_name = "DIR", help_heading = "Firmware")]
    pub(crate) tpm_state: Option<PathBuf>,

    /// A Linux kernel to boot, before any drive
    #[arg(long, value_name = "FILE", help_heading = "Linux")]
    pub(crate) kernel: Option<PathBuf>,

    /// Its initial RAM disk
    #[arg(long, value_name = "FILE", help_heading = "Linux")]
    pub(crate) initrd: Option<PathBuf>,

    /// Its command line [default: console=ttyAMA0 on ARM64, console=ttyS0 on x86-64]
    #[arg(long, value_name = "TEXT", help_heading = "Linux")]
    pub(crate) cmdline: Option<String>,

    #[command(flatten)]
    #[serde(flatten)]
    pub(crate) networking: Networking,

    #[command(flatten)]
    #[serde(flatten)]
    pub(crate) viewers: Viewers,

    /// Where sound goes: the host's audio (if it works, with auto), a WAV file, or no sound card at all
    #[arg(long, value_name = "auto|host|none|FILE", default_value = "auto", value_parser = Place::parser(&["auto", "host", "none"]), help_heading = "Screen and sound")]
    pub(crate) audio: Place,

    /// Where the serial port's output goes [default: stdout with --kernel, otherwise none]
    #[arg(long, value_name = "stdout|none|FILE", value_parser = Place::parser(&["stdout", "none"]), help_heading = "Automation")]
    pub(crate) serial: Option<Place>,

    /// Listen here for `despina ctl`
    #[arg(long, value_name = "SOCKET", help_heading = "Automation")]
    pub(crate) control: Option<PathBuf>,

    /// Stop the guest, and fail, after this long
    #[arg(long, value_name = "SECONDS", help_heading = "Automation")]
    pub(crate) timeout: Option<u32>,

    /// When the guest stops, save the last picture that it showed
    #[arg(long, value_name = "FILE", help_heading = "Automation")]
    pub(crate) png: Option<PathBuf>,

    /// What runs the guest's Direct3D
    #[arg(long, value_name = "KIND", default_value = "auto", ignore_case = true, help_heading = "Graphics")]
    pub(crate) renderer: Renderer,

    /// The size of the window in which the guest sees the renderer's memory
    #[arg(long, value_name = "SIZE", default_value = "8G", value_parser = size::hostmem, help_heading = "Graphics")]
    #[serde(serialize_with = "Spelled::write")]
    pub(crate) hostmem: HostmemSize,

    #[command(flatten)]
    #[serde(flatten)]
    pub(crate) renderers: Renderers,
}

impl Settings {
    /// A flag replaces the file's key of that name. Paths become absolute.
    pub(crate) fn resolve(file: Option<&Path>, flags: &ArgMatches) -> Result<Self> {
        let mut entries = file.map(file::read).transpose()?.unwrap_or_default();
        let mut words: Vec<OsString> = Vec::new();
        for option in Self::command().get_arguments() {
            let (id, Some(key)) = (option.get_id().as_str(), option.get_long()) else { continue };
            if flags.value_source(id) == Some(ValueSource::CommandLine) {
                entries.retain(|entry| entry.key != key);
                words.extend(flags.get_raw(id).into_iter().flatten().filter_map(|value| file::flag(option, value)));
            }
        }
        words.extend(entries.iter().flat_map(|entry| entry.flags.clone()));
        let mut settings = Self::try_parse_from(words)?;

        let folder = file.and_then(Path::parent).unwrap_or(Path::new(""));
        for (key, path) in settings.paths() {
            let base = if entries.iter().any(|entry| entry.key == key) { folder } else { Path::new("") };
            let in_home = path.strip_prefix("~").ok().zip(env::home_dir()).map(|(rest, home)| home.join(rest));
            *path = path::absolute(in_home.unwrap_or_else(|| base.join(&*path)))?;
        }
        settings.fill_defaults();
        Ok(settings)
    }

    fn paths(&mut self) -> impl Iterator<Item = (&'static str, &mut PathBuf)> {
        let single = [
            ("firmware", self.firmware.path_mut()),
            ("vars", self.vars.as_mut()),
            ("tpm-state", self.tpm_state.as_mut()),
            ("kernel", self.kernel.as_mut()),
            ("initrd", self.initrd.as_mut()),
            ("serial", self.serial.as_mut().and_then(Place::path_mut)),
            ("vnc", self.viewers.vnc.as_mut().and_then(VncPlace::path_mut)),
            ("vnc-password-file", self.viewers.vnc_password_file.as_mut()),
            ("audio", self.audio.path_mut()),
            ("control", self.control.as_mut()),
            ("png", self.png.as_mut()),
            ("dxvk", self.renderers.neptune.dxvk.as_mut()),
            ("capture", self.renderers.neptune.capture.as_mut()),
        ];
        let disks = self.disk.iter_mut().map(|disk| ("disk", &mut disk.path));
        let discs = self.cdrom.iter_mut().map(|path| ("cdrom", path));
        single.into_iter().filter_map(|(key, path)| Some((key, path?))).chain(disks).chain(discs)
    }

    /// Those that depend on other options, or on the host.
    fn fill_defaults(&mut self) {
        self.cpus = Some(self.cpus());
        self.viewers.vnc.take_if(|place| matches!(place, VncPlace::Nowhere));
        self.serial.get_or_insert(Place::Word(if self.kernel.is_some() { "stdout" } else { "none" }));
        if self.kernel.is_some() {
            let serial = if Architecture::HOST == Architecture::Arm64 { "ttyAMA0" } else { "ttyS0" };
            self.cmdline.get_or_insert_with(|| format!("console={serial}"));
        }
        let home = self.disk.iter().find(|disk| !disk.options.is_read_only);
        if let Some(disk) = home.filter(|disk| self.firmware != Place::NONE && !disk.path.starts_with("/dev")) {
            self.vars.get_or_insert_with(|| disk.path.with_added_extension("vars.fd"));
            if self.tpm != Availability::Off {
                self.tpm_state.get_or_insert_with(|| disk.path.with_added_extension("tpm"));
            }
        }
    }

    pub(crate) fn cpus(&self) -> CpuCount {
        let hosts = thread::available_parallelism().map_or(1, usize::from).clamp(2, 4);
        self.cpus.or_else(|| CpuCount::new(hosts.try_into().ok()?)).expect("two to four is within the limits")
    }

    /// Names options that cannot go together.
    pub(crate) fn conflict(&self) -> Option<&'static str> {
        let (has_uefi, has_kernel) = (self.firmware != Place::NONE, self.kernel.is_some());
        let conflicts = [
            (self.disk.len() > despina_vmm::NvmeDrive::MAX_COUNT, "a guest can have at most eight disks"),
            (self.cdrom.len() > 2, "a guest can have at most two CD drives"),
            (!has_kernel && (self.initrd.is_some() || self.cmdline.is_some()), "initrd and cmdline need a kernel"),
            (!has_kernel && !has_uefi, "with no firmware, there must be a kernel"),
            (!has_uefi && (self.tpm == Availability::On || self.tpm_state.is_some()), "a TPM needs firmware"),
            (
                !has_uefi && (self.secure_boot == SecureBoot::On || self.vars.is_some()),
                "vars and secure-boot need firmware",
            ),
        ];
        self.viewers
            .conflict()
            .or(self.networking.conflict())
            .or(conflicts.into_iter().find_map(|(holds, conflict)| holds.then_some(conflict)))
    }
}
