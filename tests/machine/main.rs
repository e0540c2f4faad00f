//! The boards' devices, driven through their registers as Windows and firmware drive them. These
//! tests need no KVM. The board is ARM64's, but for what only x86-64 has.
//!
//! A test builds a `TestMachine`, starts a driver on it (the `*_driver` modules), and checks what
//! the device does. Numbers here come from the specifications, and none from the code under test.

mod acpi;
mod agents;
mod cd;
mod desktop;
mod disks;
mod firmware;
mod flash_driver;
mod full_disk;
mod fuzz;
mod fw_cfg_driver;
mod helpers;
mod host_failures;
mod input;
mod kills;
mod lifecycle;
mod network;
mod nvme;
mod nvme_driver;
mod passt;
mod pci;
mod pci_driver;
mod peripherals;
mod ports_driver;
mod programs;
mod saved;
mod serial;
mod sound;
mod sound_driver;
mod stored;
mod supervisor;
mod test_machine;
mod tpm;

mod usb_driver;
mod virtio_driver;
mod vnc;
mod vnc_keys;
mod x86_64;
mod xhci;

use despina_test_support::has_tool;
use programs::{is_rerun, rerun, run_tool};
use test_machine::{
    DISK, DISK_SIZE, GPU, NETWORK, RAM, RAM_SIZE, SOUND, TestMachine, USB, new_drive, open_uefi,
    random_bytes, wait_for,
};
