//! A guest's files as an earlier release left them, which every later one must open whole.
//!
//! `tests/stored/README.md` says what they hold. `tests/cli` has the configuration and the
//! captures.

use std::path::Path;
use std::sync::Arc;

use despina_firmware::Architecture;
use despina_vmm::tpm::Tpm;

use crate::disks::assert_is_sound;
use crate::flash_driver::{BLOCK_SIZE, VARIABLES};
use crate::nvme_driver::Driver;
use crate::tpm::{self, PASSWORD, START_UP};
use crate::{DISK_SIZE, TestMachine, has_tool, new_drive, open_uefi, run_tool};

/// Where each run of eight blocks starts that has been written.
const WRITTEN_BLOCKS: [u32; 3] = [0, 1000, 131_064];
const VARIABLES_SIZE: usize = 64 << 20;

fn unpack(folder: &Path) {
    let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/7b2ded8.tar.xz");
    let (has_passed, output) = run_tool(folder, &["tar", "-xf", archive]);
    assert!(has_passed, "{output}");
}

fn stored_guest() -> Option<TestMachine> {
    if !has_tool("swtpm") || !has_tool("qemu-img") {
        return None;
    }
    Some(TestMachine::with(|hardware, folder| {
        unpack(folder);
        let variables = folder.join("aarch64.vars.fd");
        let uefi = open_uefi(&folder.join("code.fd"), &variables, Architecture::Arm64);
        hardware.uefi = Some(uefi.unwrap());
        hardware.disks[0] = new_drive(&folder.join("windows.qcow2"), "STORED");
        let tpm = Tpm::start(&folder.join("windows.qcow2.tpm"));
        hardware.tpm = Some(Arc::new(tpm.unwrap()));
    }))
}

#[test]
fn a_disk_of_the_first_release_has_what_was_written_and_nothing_else() {
    let Some(machine) = stored_guest() else {
        return;
    };
    let mut expected = vec![0; usize::try_from(DISK_SIZE).unwrap()];
    for block in WRITTEN_BLOCKS {
        let text = format!("block {block:>9} ").repeat(256);
        expected[512 * block as usize..][..text.len()].copy_from_slice(text.as_bytes());
    }

    let mut driver = Driver::start(&machine);
    const PART: usize = 128 << 10;
    for (block, part) in (0..).step_by(PART / 512).zip(expected.chunks(PART)) {
        assert!(driver.read(block, PART) == part, "at block {block}");
    }

    assert_eq!(driver.write(8, &[1; 512]), Ok(0));
    driver.shut_down();
    std::fs::copy(machine.path("windows.qcow2"), machine.path("copy")).unwrap();
    assert_is_sound(machine.folder.path(), "copy");
}

#[test]
fn arm64_variables_of_the_first_release_are_in_flash_from_first_to_last() {
    let Some(machine) = stored_guest() else {
        return;
    };
    let last_block = (VARIABLES_SIZE - BLOCK_SIZE) as u64;
    let places = [
        (0, b"stored variables"),
        (last_block + BLOCK_SIZE as u64 - 16, b"the last of them"),
    ];
    for (offset, text) in places {
        assert_eq!(machine.bytes(VARIABLES + offset, 16), text);
    }
    for erased in [16, last_block] {
        assert_eq!(machine.bytes(VARIABLES + erased, 16), [0xff; 16]);
    }
}

#[test]
fn x86_64_variables_of_the_first_release_are_in_flash_from_first_to_last() {
    const START: u64 = 0xffc0_0000;
    const SIZE: u64 = 0x8_4000;
    let machine = TestMachine::x86_64(|hardware, folder| {
        unpack(folder);
        let variables = folder.join("x86_64.vars.fd");
        let uefi = open_uefi(&folder.join("ovmf.fd"), &variables, Architecture::X86_64);
        hardware.uefi = Some(uefi.unwrap());
    });
    assert_eq!(machine.bytes(START, 16), b"stored variables");
    assert_eq!(machine.bytes(START + 16, 16), [0xff; 16]);
    assert_eq!(machine.bytes(START + SIZE - 16, 16), b"the last of them");
}

#[test]
fn a_tpm_of_the_first_release_still_has_its_secret() {
    let Some(machine) = stored_guest() else {
        return;
    };
    assert_eq!(tpm::run(&machine, START_UP), 0);

    let nv_read = format!("8002 00000023 0000014e 40000001 01500000 {PASSWORD} 0008 0000");
    assert_eq!(tpm::run(&machine, &nv_read), 0);
    // The data follows the response's header, its parameters' size and its own size.
    assert_eq!(machine.bytes(tpm::BUFFER + 16, 8), b"disk key");
}
