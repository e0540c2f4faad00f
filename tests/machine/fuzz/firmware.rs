//! fw_cfg with the boot framebuffer, and flash.

use std::fs::File;
use std::os::unix::fs::FileExt;

use despina_firmware::Architecture;

use super::fuzz_sessions;
use crate::{Bench, open_uefi};

const FW_CFG: u64 = 0x0902_0000;
const VARIABLES: u64 = 0x0400_0000;
const FLASH_SIZE: u64 = 64 << 20;
const BLOCK_SIZE: usize = 256 << 10;

fn with_firmware() -> Bench {
    Bench::with(|hardware, _| (hardware.disks, hardware.usb) = Default::default())
}

fn transfers(bench: &Bench) {
    let buffer = bench.allocate(4096);
    let read = 2;
    let skip = 4;
    assert!(bench.dma(0x19, skip, 0, 4) && bench.dma(0x19, read, buffer, 4096));
    bench.put(FW_CFG + 8, &1_u16.to_be_bytes());
    bench.get::<u32>(FW_CFG);
    // This one goes on with the same item, and its address comes in halves.
    let request = bench
        .place(&[u64::from(read) << 32 | 8, buffer].map(u64::to_be))
        .to_be_bytes();
    bench.put(FW_CFG + 16, &request[..4]);
    bench.put(FW_CFG + 20, &request[4..]);
}

/// As `set_framebuffer` does, but without reading every file first.
fn framebuffer(bench: &Bench) {
    let pixels = bench.allocate(64 << 10);
    let ramfb = 0x20;
    let write = 16;
    for [width, height, stride] in [[64, 48, 256], [32, 100, 0]] {
        let mode = [
            0,
            u32::try_from(pixels).unwrap(),
            0x3432_5258,
            0,
            width,
            height,
            stride,
        ]
        .map(u32::to_be);
        assert!(bench.dma(ramfb, write, bench.place(&mode), 28));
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
    for code in codes.iter() {
        bench.put(address, &(code * 0x1_0001));
    }
}

/// Identifies and unlocks a block, erases it, and programs it in both ways.
fn programming<const BLOCK: u64>(bench: &Bench) {
    let block = VARIABLES + BLOCK;
    let last_words = block + BLOCK_SIZE as u64 - 16;
    let read = || bench.get::<u32>(block);
    for codes in [
        &[0x90][..],
        &[0x60, 0xd0],
        &[0x20, 0xd0, 0x70],
        &[0x40, 0x1234],
        &[0xe8, 3],
    ] {
        send(bench, block, codes);
        read();
    }
    for index in 0..4 {
        bench.put(last_words + 4 * index, b"word");
    }
    send(bench, block, &[0xd0, 0x70, 0x50]);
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
            send(bench, VARIABLES + 4096, &[0xff, 0xff, 0xff, 0x50]);
            assert!(
                bench.wires.0.lock().roms.contains(&VARIABLES)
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
