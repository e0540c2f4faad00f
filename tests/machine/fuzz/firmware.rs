//! fw_cfg with the boot framebuffer, and flash.

use std::fs::File;
use std::os::unix::fs::FileExt;

use despina_firmware::Architecture;

use super::fuzz_sessions;
use crate::flash_driver::{BLOCK_SIZE, VARIABLES, cfi};
use crate::fw_cfg_driver::{XRGB8888, fw_cfg};
use crate::{Bench, open_uefi};

const FLASH_SIZE: u64 = 64 << 20;

fn with_firmware() -> Bench {
    Bench::with(|hardware, _| {
        hardware.disks.clear();
        hardware.usb = None;
    })
}

fn transfers(bench: &Bench) {
    let buffer = bench.allocate(4096);

    assert!(bench.dma(fw_cfg::FILE_DIRECTORY, fw_cfg::SKIP, 0, 4));
    assert!(bench.dma(fw_cfg::FILE_DIRECTORY, fw_cfg::READ, buffer, 4096));
    bench.put(fw_cfg::SELECTOR, &fw_cfg::FEATURES.to_be_bytes());
    bench.get::<u32>(fw_cfg::DATA);
    // This one goes on with the same item, and its address comes in halves.
    let request = bench
        .place(&[u64::from(fw_cfg::READ) << 32 | 8, buffer].map(u64::to_be))
        .to_be_bytes();
    bench.put(fw_cfg::DMA_ADDRESS, &request[..4]);
    bench.put(fw_cfg::DMA_ADDRESS + 4, &request[4..]);
}

/// As `set_framebuffer` does, but without reading every file first.
fn framebuffer(bench: &Bench) {
    let pixels = bench.allocate(64 << 10);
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
        assert!(bench.dma(ramfb, fw_cfg::WRITE, bench.place(&mode), 28));
        bench.on_host(|bench| drop(bench.hardware.screen.shown()));
    }
    assert!(bench.hardware.screen.shown().picture.is_some());
}

#[test]
fn fuzz_fw_cfg() {
    let fixed_files = |bench: &Bench| {
        Vec::from_iter(
            bench
                .files()
                .into_iter()
                .filter(|(name, _)| name != "etc/ramfb"),
        )
    };
    let bench = with_firmware();
    let files = fixed_files(&bench);
    fuzz_sessions(bench.restart(), 300, &[transfers, framebuffer], |bench| {
        assert!(fixed_files(bench) == files);
        let pixel = bench.place(b"blue");
        bench.set_framebuffer(pixel, [1, 1]);
        assert_eq!(
            bench.hardware.screen.shown().picture.unwrap().rows().bytes,
            b"blue"
        );
    });
}

fn send(bench: &Bench, address: u64, codes: &[u32]) {
    for &code in codes {
        bench.send_to_flash(address, code);
    }
}

/// Identifies and unlocks a block, erases it, and programs it in both ways.
fn programming<const BLOCK: u64>(bench: &Bench) {
    let block = VARIABLES + BLOCK;
    let last_words = block + BLOCK_SIZE as u64 - 16;
    let read = || bench.get::<u32>(block);
    for codes in [
        &[cfi::READ_IDENTIFIER][..],
        &[cfi::SET_UP_LOCK, cfi::CONFIRM],
        &[cfi::ERASE_BLOCK, cfi::CONFIRM, cfi::READ_STATUS],
        &[cfi::PROGRAM_WORD, 0x1234],
        &[cfi::PROGRAM_BUFFER, 3],
    ] {
        send(bench, block, codes);
        read();
    }
    for index in 0..4 {
        bench.put(last_words + 4 * index, b"word");
    }
    send(
        bench,
        block,
        &[cfi::CONFIRM, cfi::READ_STATUS, cfi::CLEAR_STATUS],
    );
    assert_eq!((read(), bench.get(last_words)), (0x1234_1234, *b"word"));
    bench.put(0, &0_u32);
}

#[test]
fn fuzz_flash() {
    const LAST_BLOCK: u64 = FLASH_SIZE - BLOCK_SIZE as u64;
    let bench = fuzz_sessions(
        with_firmware(),
        200,
        &[programming::<0>, programming::<LAST_BLOCK>],
        |bench| {
            // The first of these may be taken for a count, for data, or for a wrong confirmation.
            send(bench, VARIABLES + 4096, &[cfi::READ_ARRAY; 3]);
            send(bench, VARIABLES + 4096, &[cfi::CLEAR_STATUS]);
            assert!(
                bench.requests().roms.contains(&VARIABLES)
                    && bench.get::<[u8; 8]>(0) == *b"firmware"
            );
            let file = File::open(bench.path("vars.fd")).unwrap();
            let mut stored = vec![0; BLOCK_SIZE];
            assert_eq!(file.metadata().unwrap().len(), FLASH_SIZE);
            for block in [0, LAST_BLOCK] {
                file.read_exact_at(&mut stored, block).unwrap();
                assert!(
                    bench.bytes(VARIABLES + block, BLOCK_SIZE) == stored,
                    "the guest sees what is not in the file"
                );
            }
            programming::<0>(bench);
        },
    );
    let Bench {
        board,
        hardware,
        folder,
        ..
    } = bench;
    drop((board, hardware));
    open_uefi(
        &folder.path().join("code.fd"),
        &folder.path().join("vars.fd"),
        Architecture::Arm64,
    )
    .unwrap();
}
