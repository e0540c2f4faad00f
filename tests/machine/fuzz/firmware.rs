//! fw_cfg with the boot framebuffer, and flash.

use std::fs::File;
use std::os::unix::fs::FileExt;

use despina_firmware::Architecture;

use super::fuzz_sessions;
use crate::flash_driver::{BLOCK_SIZE, VARIABLES, cfi};
use crate::fw_cfg_driver::{XRGB8888, fw_cfg};
use crate::{TestMachine, open_uefi};

const FLASH_SIZE: u64 = 64 << 20;

fn with_firmware() -> TestMachine {
    TestMachine::with(|hardware, _| {
        hardware.disks.clear();
        hardware.usb = None;
    })
}

fn transfers(machine: &TestMachine) {
    let buffer = machine.allocate(4096);

    assert!(machine.dma(fw_cfg::FILE_DIRECTORY, fw_cfg::SKIP, 0, 4));
    assert!(machine.dma(fw_cfg::FILE_DIRECTORY, fw_cfg::READ, buffer, 4096));
    machine.put(fw_cfg::SELECTOR, &fw_cfg::FEATURES.to_be_bytes());
    machine.get::<u32>(fw_cfg::DATA);
    // This one goes on with the same item, and its address comes in halves.
    let request = machine
        .place(&[u64::from(fw_cfg::READ) << 32 | 8, buffer].map(u64::to_be))
        .to_be_bytes();
    machine.put(fw_cfg::DMA_ADDRESS, &request[..4]);
    machine.put(fw_cfg::DMA_ADDRESS + 4, &request[4..]);
}

/// As `set_framebuffer` does, but without reading every file first.
fn framebuffer(machine: &TestMachine) {
    let pixels = machine.allocate(64 << 10);
    let ramfb = 0x20;

    for [width, height, stride] in [[64, 48, 256], [32, 100, 0]] {
        let mode = [
            0,
            u32::try_from(pixels).unwrap(),
            XRGB8888,
            0,
            width,
            height,
            stride,
        ]
        .map(u32::to_be);
        assert!(machine.dma(ramfb, fw_cfg::WRITE, machine.place(&mode), 28));
        machine.on_host(|machine| drop(machine.hardware.screen.shown()));
    }
    assert!(machine.hardware.screen.shown().picture.is_some());
}

#[test]
fn fuzz_fw_cfg() {
    let fixed_files = |machine: &TestMachine| {
        Vec::from_iter(
            machine
                .files()
                .into_iter()
                .filter(|(name, _)| name != "etc/ramfb"),
        )
    };
    let machine = with_firmware();
    let files = fixed_files(&machine);
    fuzz_sessions(
        machine.restart(),
        300,
        &[transfers, framebuffer],
        |machine| {
            assert!(fixed_files(machine) == files);
            let pixel = machine.place(b"blue");
            machine.set_framebuffer(pixel, [1, 1]);
            assert_eq!(
                machine
                    .hardware
                    .screen
                    .shown()
                    .picture
                    .unwrap()
                    .rows()
                    .bytes,
                b"blue"
            );
        },
    );
}

fn send(machine: &TestMachine, address: u64, codes: &[u32]) {
    for &code in codes {
        machine.send_to_flash(address, code);
    }
}

/// Identifies and unlocks a block, erases it, and programs it in both ways.
fn programming<const BLOCK: u64>(machine: &TestMachine) {
    let block = VARIABLES + BLOCK;
    let last_words = block + BLOCK_SIZE as u64 - 16;
    let read = || machine.get::<u32>(block);
    for codes in [
        &[cfi::READ_IDENTIFIER][..],
        &[cfi::SET_UP_LOCK, cfi::CONFIRM],
        &[cfi::ERASE_BLOCK, cfi::CONFIRM, cfi::READ_STATUS],
        &[cfi::PROGRAM_WORD, 0x1234],
        &[cfi::PROGRAM_BUFFER, 3],
    ] {
        send(machine, block, codes);
        read();
    }
    for index in 0..4 {
        machine.put(last_words + 4 * index, b"word");
    }
    send(
        machine,
        block,
        &[cfi::CONFIRM, cfi::READ_STATUS, cfi::CLEAR_STATUS],
    );
    assert_eq!((read(), machine.get(last_words)), (0x1234_1234, *b"word"));
    machine.put(0, &0_u32);
}

#[test]
fn fuzz_flash() {
    const LAST_BLOCK: u64 = FLASH_SIZE - BLOCK_SIZE as u64;
    let machine = fuzz_sessions(
        with_firmware(),
        200,
        &[programming::<0>, programming::<LAST_BLOCK>],
        |machine| {
            // The first of these may be taken for a count, for data, or for a wrong confirmation.
            send(machine, VARIABLES + 4096, &[cfi::READ_ARRAY; 3]);
            send(machine, VARIABLES + 4096, &[cfi::CLEAR_STATUS]);
            assert!(
                machine.requests().roms.contains(&VARIABLES)
                    && machine.get::<[u8; 8]>(0) == *b"firmware"
            );
            let file = File::open(machine.path("vars.fd")).unwrap();
            let mut stored = vec![0; BLOCK_SIZE];
            assert_eq!(file.metadata().unwrap().len(), FLASH_SIZE);
            for block in [0, LAST_BLOCK] {
                file.read_exact_at(&mut stored, block).unwrap();
                assert!(
                    machine.bytes(VARIABLES + block, BLOCK_SIZE) == stored,
                    "the guest sees what is not in the file"
                );
            }
            programming::<0>(machine);
        },
    );
    let TestMachine {
        board,
        hardware,
        folder,
        ..
    } = machine;
    drop((board, hardware));
    open_uefi(
        &folder.path().join("code.fd"),
        &folder.path().join("vars.fd"),
        Architecture::Arm64,
    )
    .unwrap();
}
