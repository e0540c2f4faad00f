//! What `despina run` can be told. Each option is a flag, and a key of the same name in a
//! configuration file.

mod disk;
mod file;
#[cfg(test)]
pub(crate) mod fuzz;
mod print;
mod resolve;
mod values;
mod words;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::thread;

use clap::Parser;
use despina_vmm::{CpuCount, HostmemSize};
use serde::Serialize;
use uuid::Uuid;

pub(crate) use self::disk::DiskSetting;
use self::print::write_paths;
pub(crate) use self::print::{Destination, write_path};
pub(crate) use self::values::{
    Availability, Clock, Display, Place, Renderer, Sandbox, SecureBoot, Spelled, Switch, VncPlace,
    host_address,
};
use crate::graphics::Renderers;
use crate::host_memory;
use crate::network::Networking;
use crate::size::{self, Size};
use crate::viewers::Viewers;

#[derive(Clone, Parser, Serialize)]
#[command(no_binary_name = true, about = None)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Settings {
    /// The number of CPUs [default: the host's, from 2 to 4]
    #[arg(long, value_name = "COUNT", value_parser = values::cpus, help_heading = "Machine")]
    #[serde(serialize_with = "values::cpus_as_number")]
    cpus: Option<CpuCount>,

    /// The size of RAM [default: 4G, or half the memory of a host that cannot spare that]
    #[arg(long, value_name = "SIZE", value_parser = size::memory, help_heading = "Machine")]
    #[serde(serialize_with = "Spelled::write")]
    memory: Option<Size>,

    /// The time that the guest's clock shows. Windows expects local time, and Linux UTC
    #[arg(
        long,
        value_name = "KIND",
        default_value = "local",
        ignore_case = true,
        help_heading = "Machine"
    )]
    pub(crate) rtc: Clock,

    /// The machine's identity [default: all zeros, as in QEMU]
    #[arg(long, value_name = "UUID", help_heading = "Machine")]
    #[serde(
        serialize_with = "Spelled::write",
        skip_serializing_if = "Option::is_none"
    )]
    pub(crate) uuid: Option<Uuid>,

    /// ARM64's message-signalled interrupts. Turn them off if a build of Windows from before 2024
    /// hangs at its logo
    #[arg(
        long,
        value_name = "STATE",
        default_value = "on",
        ignore_case = true,
        help_heading = "Machine"
    )]
    pub(crate) its: Switch,

    /// An NVMe disk, raw or qcow2. Repeat it for up to eight; the first that can boot does
    ///
    /// Options follow, with commas: size=64G makes the image or grows it, format=raw|qcow2,
    /// serial=TEXT, read-only, and trust-backing, which allows backing files outside the image's
    /// folder. For a path that looks as if it had options, put them first and end with path=FILE.
    #[arg(long, value_name = "FILE[,OPTION...]", value_parser = DiskSetting::parser(), help_heading = "Drives")]
    pub(crate) disk: Vec<DiskSetting>,

    /// An ISO image in a USB drive. Repeat it for a second. It boots if no disk can
    #[arg(long, value_name = "FILE", help_heading = "Drives")]
    #[serde(serialize_with = "write_paths")]
    pub(crate) cdrom: Vec<PathBuf>,

    /// UEFI code. With none, an ARM64 --kernel starts directly, with a device tree and no ACPI
    #[arg(long, value_name = "auto|none|FILE", default_value = "auto", value_parser = Place::parser(&["auto", "none"]), help_heading = "Firmware")]
    pub(crate) firmware: Place,

    /// Which of the distribution's firmware to use. With on or off, old variables must agree
    #[arg(
        long,
        value_name = "STATE",
        default_value = "capable",
        ignore_case = true,
        help_heading = "Firmware"
    )]
    pub(crate) secure_boot: SecureBoot,

    /// The UEFI variables, made if need be [default: the disk's name with .vars.fd]
    #[arg(long, value_name = "FILE", help_heading = "Firmware")]
    #[serde(serialize_with = "write_path")]
    pub(crate) vars: Option<PathBuf>,

    /// A TPM 2.0, through swtpm
    #[arg(
        long,
        value_name = "STATE",
        default_value = "auto",
        ignore_case = true,
        help_heading = "Firmware"
    )]
    pub(crate) tpm: Availability,

    /// The TPM's state, made if need be [default: the disk's name with .tpm]
    #[arg(long, value_name = "DIR", help_heading = "Firmware")]
    #[serde(serialize_with = "write_path")]
    pub(crate) tpm_state: Option<PathBuf>,

    /// A Linux kernel to boot, before any drive
    #[arg(long, value_name = "FILE", help_heading = "Linux")]
    #[serde(serialize_with = "write_path")]
    pub(crate) kernel: Option<PathBuf>,

    /// Its initial RAM disk
    #[arg(long, value_name = "FILE", help_heading = "Linux")]
    #[serde(serialize_with = "write_path")]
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

    /// Where sound goes: the host's audio (if it works, with auto), a WAV file, or no sound card at
    /// all
    #[arg(long, value_name = "auto|host|none|FILE", default_value = "auto", value_parser = Place::parser(&["auto", "host", "none"]), help_heading = "Screen and sound")]
    pub(crate) audio: Place,

    /// Where the serial port's output goes [default: stdout with --kernel, otherwise none]
    #[arg(long, value_name = "stdout|none|FILE", value_parser = Place::parser(&["stdout", "none"]), help_heading = "Automation")]
    pub(crate) serial: Option<Place>,

    /// Listen here for `despina ctl`
    #[arg(long, value_name = "SOCKET", help_heading = "Automation")]
    #[serde(serialize_with = "write_path")]
    pub(crate) control: Option<PathBuf>,

    /// Stop the guest, and fail, after this long
    #[arg(long, value_name = "SECONDS", help_heading = "Automation")]
    pub(crate) timeout: Option<u32>,

    /// When the guest stops, save the last picture that it showed
    #[arg(long, value_name = "FILE", help_heading = "Automation")]
    #[serde(serialize_with = "write_path")]
    pub(crate) png: Option<PathBuf>,

    /// What runs the guest's Direct3D. auto is process
    #[arg(
        long,
        value_name = "KIND",
        default_value = "auto",
        ignore_case = true,
        help_heading = "Graphics"
    )]
    pub(crate) renderer: Renderer,

    /// The size of the window in which the guest sees the renderer's memory
    #[arg(long, value_name = "SIZE", default_value = "8G", value_parser = size::hostmem, help_heading = "Graphics")]
    #[serde(serialize_with = "Spelled::write")]
    pub(crate) hostmem: HostmemSize,

    #[command(flatten)]
    #[serde(flatten)]
    pub(crate) renderers: Renderers,

    #[arg(skip)]
    #[serde(skip)]
    keys_from_file: HashSet<String>,
}

impl Settings {
    fn paths(&mut self) -> impl Iterator<Item = (&'static str, &mut PathBuf)> {
        let single = [
            ("firmware", self.firmware.path_mut()),
            ("vars", self.vars.as_mut()),
            ("tpm-state", self.tpm_state.as_mut()),
            ("kernel", self.kernel.as_mut()),
            ("initrd", self.initrd.as_mut()),
            ("serial", self.serial.as_mut().and_then(Place::path_mut)),
            (
                "vnc",
                self.viewers.vnc.as_mut().and_then(VncPlace::path_mut),
            ),
            ("vnc-password-file", self.viewers.vnc_password_file.as_mut()),
            ("audio", self.audio.path_mut()),
            ("control", self.control.as_mut()),
            ("png", self.png.as_mut()),
            ("dxvk", self.renderers.neptune.dxvk.as_mut()),
            ("capture", self.renderers.neptune.capture.as_mut()),
        ];
        let disks = self.disk.iter_mut().map(|disk| ("disk", &mut disk.path));
        let discs = self.cdrom.iter_mut().map(|path| ("cdrom", path));
        single
            .into_iter()
            .filter_map(|(key, path)| Some((key, path?)))
            .chain(disks)
            .chain(discs)
    }

    /// Those that the run listens on.
    pub(crate) fn sockets(&self) -> Vec<&Path> {
        let mut sockets = Vec::from_iter(self.control.as_deref());
        if let Some(VncPlace::Unix(path)) = &self.viewers.vnc {
            sockets.push(path);
        }
        sockets
    }

    pub(crate) fn memory(&self) -> Size {
        self.memory
            .unwrap_or_else(|| host_memory::default_for_guest(host_memory::limit()))
    }

    pub(crate) fn cpus(&self) -> CpuCount {
        let hosts = thread::available_parallelism()
            .map_or(1, usize::from)
            .clamp(2, 4);
        self.cpus
            .or_else(|| CpuCount::new(hosts.try_into().ok()?))
            .expect("two to four is within the limits")
    }

    /// Names options that cannot go together.
    pub(crate) fn conflict(&self) -> Option<&'static str> {
        let (has_uefi, has_kernel) = (self.firmware != Place::NONE, self.kernel.is_some());
        let conflicts = [
            (
                self.disk.len() > despina_vmm::NvmeDrive::MAX_COUNT,
                "a guest can have at most eight disks",
            ),
            (
                self.cdrom.len() > 2,
                "a guest can have at most two CD drives",
            ),
            (
                !has_kernel && (self.initrd.is_some() || self.cmdline.is_some()),
                "initrd and cmdline need a kernel",
            ),
            (
                self.renderer == Renderer::None && self.renderers.neptune.capture.is_some(),
                "capture needs a renderer",
            ),
            (
                !has_kernel && !has_uefi,
                "with no firmware, there must be a kernel",
            ),
            (
                !has_uefi && (self.tpm == Availability::On || self.tpm_state.is_some()),
                "a TPM needs firmware",
            ),
            (
                !has_uefi && (self.secure_boot == SecureBoot::On || self.vars.is_some()),
                "vars and secure-boot need firmware",
            ),
        ];
        self.viewers
            .conflict()
            .or(self.networking.conflict())
            .or(conflicts
                .into_iter()
                .find_map(|(holds, conflict)| holds.then_some(conflict)))
    }
}
