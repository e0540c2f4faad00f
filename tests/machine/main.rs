//! The boards' devices, driven through their registers as Windows and firmware drive them. It needs
//! no KVM. The board is ARM64's, but for what only x86-64 has.
//!
//! Numbers here come from the specifications, and none from the code under test.

mod acpi;
mod cd;
mod desktop;
mod disks;
mod firmware;
mod flash_driver;
mod full_disk;
mod fuzz;
mod helpers;
mod host_failures;
mod input;
mod kills;
mod lifecycle;
mod network;
mod nvme;
mod passt;
mod pci;
mod sound;
mod stored;
mod supervisor;
mod tpm;
mod usb_driver;
mod virtio_driver;
mod vnc;
mod vnc_keys;
mod x86_64;
mod xhci;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use despina_firmware::{Architecture, Processors};
use despina_gpu::ReservedWindow;
use despina_vmm::disk::{self, Disk, Options};
use despina_vmm::usb::UsbDevices;
use despina_vmm::{
    Board, Flash, Hardware, HostmemSize, Hypervisor, Msi, NvmeDrive, PowerChange, Rom, Uefi,
};
use parking_lot::Mutex;
use tempfile::TempDir;
use vm_memory::{Bytes, GuestAddress};
use zerocopy::{FromBytes, Immutable, IntoBytes};

const RAM: u64 = 0x4000_0000;
const RAM_SIZE: u64 = 256 << 20;
const DISK_SIZE: u64 = 64 << 20;

const GPU: u8 = 1;
const USB: u8 = 2;
const NETWORK: u8 = 3;
const DISK: u8 = 4;

/// What the devices have asked of the hypervisor.
#[derive(Default)]
struct Signals {
    high_lines: BTreeSet<u32>,
    rises: BTreeMap<u32, usize>,
    messages: Vec<Msi>,
    roms: BTreeSet<u64>,
    power_changes: Vec<PowerChange>,
}

#[derive(Default)]
struct Wires(Mutex<Signals>);

impl Hypervisor for Wires {
    fn set_line(&self, line: u32, is_high: bool) {
        let signals = &mut *self.0.lock();
        if !is_high {
            signals.high_lines.remove(&line);
        } else if signals.high_lines.insert(line) {
            *signals.rises.entry(line).or_default() += 1;
        }
    }

    fn send_msi(&self, msi: Msi) {
        self.0.lock().messages.push(msi);
    }

    fn change_power(&self, change: PowerChange) {
        self.0.lock().power_changes.push(change);
    }

    fn place_window(&self, _: &ReservedWindow, _: Option<u64>) {}

    fn place_rom(&self, address: u64, rom: Option<&Rom>) {
        let roms = &mut self.0.lock().roms;
        if rom.is_some() {
            roms.insert(address)
        } else {
            roms.remove(&address)
        };
    }
}

struct Bench {
    board: Board,
    hardware: Hardware,
    wires: Arc<Wires>,
    folder: TempDir,
    next_page: Cell<u64>,
    recorder: fuzz::Recorder,
}

fn new_drive(path: &Path, serial: &str) -> NvmeDrive {
    let disk = Disk::open(
        path,
        &Options {
            size: (!path.exists()).then_some(DISK_SIZE),
            ..Options::default()
        },
    )
    .unwrap();
    NvmeDrive {
        disk: Arc::new(disk),
        serial: serial.to_owned(),
    }
}

fn open_uefi(
    code: &Path,
    variables: &Path,
    architecture: Architecture,
) -> Result<Uefi, disk::Error> {
    let code = Rom::load(code, architecture)?;
    Ok(Uefi {
        variables: Flash::open(variables, None, &code)?,
        code,
        kernel: Arc::default(),
    })
}

impl Bench {
    /// With flash, USB, and disk.qcow2.
    fn new() -> Self {
        Self::with(|_, _| {})
    }

    fn with(change: impl FnOnce(&mut Hardware, &Path)) -> Self {
        let folder = TempDir::new().unwrap();
        let path = |name| folder.path().join(name);
        std::fs::write(path("code.fd"), b"firmware").unwrap();
        let mut hardware = Hardware::new(RAM_SIZE, HostmemSize::default(), Vec::new()).unwrap();
        hardware.architecture = Architecture::Arm64;
        hardware.uefi =
            Some(open_uefi(&path("code.fd"), &path("vars.fd"), Architecture::Arm64).unwrap());
        hardware.disks.push(new_drive(&path("disk.qcow2"), "FIRST"));
        hardware.usb = Some(UsbDevices::default());
        change(&mut hardware, folder.path());
        Self::boot(hardware, folder)
    }

    fn boot(hardware: Hardware, folder: TempDir) -> Self {
        let last_id = if hardware.architecture == Architecture::Arm64 {
            0x100
        } else {
            3
        };
        let wires = Arc::new(Wires::default());
        let processors = Processors {
            ids: vec![0, 1, 2, last_id],
            has_pmu: true,
            model: 0,
        };
        let board = Board::new(&hardware, processors, wires.clone()).unwrap();
        Self {
            board,
            hardware,
            wires,
            folder,
            next_page: Cell::new(RAM + 4096),
            recorder: Default::default(),
        }
    }

    fn restart(self) -> Self {
        drop(self.board);
        Self::boot(self.hardware, self.folder)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn allocate(&self, size: u64) -> u64 {
        self.next_page
            .replace(self.next_page.get() + size.next_multiple_of(4096))
    }

    fn is_ram(address: u64) -> bool {
        (RAM..RAM + RAM_SIZE).contains(&address)
    }

    /// From RAM or from a device.
    fn bytes(&self, address: u64, size: usize) -> Vec<u8> {
        let mut bytes = vec![0; size];
        if Self::is_ram(address) {
            self.board
                .memory
                .read_slice(&mut bytes, GuestAddress(address))
                .unwrap();
        } else {
            self.board.read(address, &mut bytes);
        }
        self.recorder.note_read(address, &bytes);
        bytes
    }

    fn get<T: FromBytes>(&self, address: u64) -> T {
        T::read_from_bytes(&self.bytes(address, size_of::<T>())).unwrap()
    }

    fn put<T: IntoBytes + Immutable + ?Sized>(&self, address: u64, value: &T) {
        self.recorder.note_write(address, value.as_bytes());
        if Self::is_ram(address) {
            self.board
                .memory
                .write_slice(value.as_bytes(), GuestAddress(address))
                .unwrap();
        } else {
            self.board.write(address, value.as_bytes());
        }
    }

    /// Puts it in pages of its own.
    fn place<T: IntoBytes + Immutable + ?Sized>(&self, value: &T) -> u64 {
        let address = self.allocate(size_of_val(value) as u64);
        self.put(address, value);
        address
    }

    fn line_is_high(&self, slot: u8) -> bool {
        self.wires
            .0
            .lock()
            .high_lines
            .contains(&(35 + u32::from(slot) % 4))
    }

    /// The data of the messages since the last call.
    fn take_messages(&self) -> Vec<u32> {
        self.wires
            .0
            .lock()
            .messages
            .drain(..)
            .map(|message| message.data)
            .collect()
    }
}

fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let mut value = None;
    despina_test_support::eventually(what, || {
        value = check();
        value.is_some()
    });
    value.unwrap()
}

fn noise(size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fastrand::Rng::with_seed(size as u64).fill(&mut bytes);
    bytes
}

/// Runs a tool that we did not write, and returns all that it printed.
fn tool(folder: &Path, command: &[&str]) -> (bool, String) {
    let output = std::process::Command::new(command[0])
        .args(&command[1..])
        .current_dir(folder)
        .output()
        .unwrap();
    (
        output.status.success(),
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
    )
}

fn has_tool(name: &str) -> bool {
    let is_installed = std::env::split_paths(&std::env::var_os("PATH").unwrap())
        .any(|path| path.join(name).exists());
    despina_test_support::needs(name, is_installed)
}

/// Runs the current test again in a process of its own, as an environment cannot safely be changed
/// among threads.
fn rerun(variables: &[(&str, &str)]) {
    let mut test = std::process::Command::new(std::env::current_exe().unwrap());
    test.args(["--exact", std::thread::current().name().unwrap()])
        .env("DESPINA_RERUN", "1")
        .env_remove("WAYLAND_DISPLAY");
    let output = test.envs(variables.iter().copied()).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && report.contains("1 passed"),
        "{report}"
    );
}

fn is_rerun() -> bool {
    std::env::var_os("DESPINA_RERUN").is_some()
}
