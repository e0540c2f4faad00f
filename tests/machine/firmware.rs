//! What firmware uses: flash, fw_cfg, the boot framebuffer, the clock and the power button.

use std::collections::BTreeMap;

use despina_firmware::Architecture;

use crate::flash_driver::VARIABLES;
use crate::virtio_driver::Virtio;
use crate::{Bench, GPU, RAM, RAM_SIZE};

const FW_CFG: u64 = 0x0902_0000;
const SELECT: u32 = 8;
const READ: u32 = 2;
const WRITE: u32 = 16;

impl Bench {
    /// Returns whether it worked.
    pub(crate) fn dma(&self, key: u16, operation: u32, address: u64, length: u32) -> bool {
        let control = u32::from(key) << 16 | SELECT | operation;
        let request = self.place(
            &[
                &control.to_be_bytes()[..],
                &length.to_be_bytes(),
                &address.to_be_bytes(),
            ]
            .concat()[..],
        );
        let address = request.to_be_bytes();
        match self.hardware.architecture {
            Architecture::Arm64 => self.put(FW_CFG + 16, &address),
            Architecture::X86_64 => {
                for (port, half) in [0x514, 0x518].into_iter().zip(address.chunks(4)) {
                    self.out(port, half);
                }
            }
        }
        self.get::<u32>(request) == 0
    }

    /// Each file's key and contents.
    pub(crate) fn files(&self) -> BTreeMap<String, (u16, Vec<u8>)> {
        let directory = self.allocate(4096);
        assert!(self.dma(0x19, READ, directory, 4096));
        let count = u32::from_be_bytes(self.get(directory));
        let entries = (0..count.into()).map(|index: u64| self.get(directory + 4 + 64 * index));
        let read = |entry: [u8; 64]| {
            let size = u32::from_be_bytes(*entry.first_chunk().unwrap());
            let key = u16::from_be_bytes([entry[4], entry[5]]);
            let buffer = self.allocate(size.into());
            assert!(self.dma(key, READ, buffer, size));
            (name(&entry[8..]), (key, self.bytes(buffer, size as usize)))
        };
        entries.map(read).collect()
    }

    pub(crate) fn set_framebuffer(&self, address: u64, [width, height]: [u32; 2]) {
        let fields = [0x3432_5258, 0, width, height, 4 * width].map(u32::to_be_bytes);
        let mode = self.place(&[&address.to_be_bytes()[..], fields.as_flattened()].concat()[..]);
        assert!(self.dma(self.files()["etc/ramfb"].0, WRITE, mode, 28));
    }
}

pub(crate) fn name(bytes: &[u8]) -> String {
    std::ffi::CStr::from_bytes_until_nul(bytes)
        .unwrap()
        .to_str()
        .unwrap()
        .to_owned()
}

#[test]
fn flash_follows_firmwares_sequences_and_is_memory_only_while_it_shows_data() {
    let bench = Bench::new();
    let block = VARIABLES + 0x4_0000;
    let send = |address, code: u32| bench.put(address, &(code * 0x1_0001));
    let is_memory = || bench.wires.0.lock().roms.contains(&VARIABLES);
    assert!(is_memory());
    send(block + 8, 0x90);
    assert_eq!((is_memory(), bench.get::<u32>(block + 8)), (false, 0));
    for (address, code) in [(block, 0x20), (block, 0xd0), (VARIABLES, 0x70)] {
        send(address, code);
    }
    assert_eq!(bench.get::<u32>(VARIABLES), 0x0080_0080);
    send(VARIABLES, 0xff);
    assert!(is_memory());

    send(block + 128, 0xe8);
    assert_eq!(bench.get::<u32>(block + 128), 0x0080_0080);
    send(block + 128, 0x1f);
    for word in 0..32 {
        bench.put(block + 128 + 4 * word, &0x0102_03ff_u32);
    }
    for code in [0xd0, 0x70, 0x50] {
        send(VARIABLES, code);
    }
    assert!(is_memory());
    send(block, 0x40);
    bench.put(block, b"word");
    let expected = [
        &b"word"[..],
        &[0xff; 124],
        &[0xff, 3, 2, 1].repeat(32),
        &vec![0xff; 0x4_0000 - 256],
        &[0],
    ]
    .concat();
    let file = std::fs::read(bench.path("vars.fd")).unwrap();
    assert!(file.len() == 64 << 20 && file[0x4_0000..=0x8_0000] == expected);

    bench.put(0, &0_u64);
    assert!(bench.get::<[u8; 8]>(0) == *b"firmware" && bench.wires.0.lock().roms.contains(&0));
    assert_eq!(
        bench.restart().get::<[u8; 4]>(block),
        *b"word",
        "a restart goes back to data"
    );
}

#[test]
fn fw_cfg_reads_as_a_stream_and_refuses_what_is_not_ram() {
    let bench = Bench::new();
    let read = |key: u16| {
        bench.put(FW_CFG + 8, &key.to_be_bytes());
        [1, 2, 4].map(|size| bench.bytes(FW_CFG, size)).concat()
    };
    assert_eq!(
        [0, 1, 0x7777].map(read),
        [*b"QEMU\0\0\0", [3, 0, 0, 0, 0, 0, 0], [0; 7]]
    );
    let buffer = bench.place(&[1_u8; 8]);
    assert!(bench.dma(0, READ, buffer, 6) && bench.get::<[u8; 8]>(buffer) == *b"QEMU\0\0\x01\x01");
    assert!(
        !bench.dma(0, READ, 0x1000, 4)
            && !bench.dma(0, READ, RAM + RAM_SIZE - 2, 4)
            && !bench.dma(0, WRITE, buffer, 4)
    );
}

#[test]
fn disks_boot_before_the_cd_drives() {
    let order = String::from_utf8(Bench::new().files()["bootorder"].1.clone()).unwrap();
    let drive = |port| format!("/pci@i0cf8/usb@2/storage@{port}/channel@0/disk@0,0");
    assert_eq!(
        order,
        format!(
            "/pci@i0cf8/pci8086,5845@4/namespace@1,0\n{}\n{}\0",
            drive(1),
            drive(2)
        )
    );
}

#[test]
fn the_boot_framebuffer_is_polled_until_the_gpu_takes_the_screen_and_after_its_reset() {
    let bench = Bench::new();
    let screen = || {
        bench
            .hardware
            .screen
            .shown()
            .picture
            .map(|picture| (picture.rows().width, picture.rows().bytes[0]))
    };
    let pixels = bench.allocate(800 * 600 * 4);
    assert_eq!(screen(), None);
    bench.set_framebuffer(pixels, [800, 600]);
    bench.put(pixels, &7_u8);
    bench.set_framebuffer(RAM + RAM_SIZE - 4096, [640, 480]);
    assert_eq!(
        screen(),
        Some((800, 7)),
        "a buffer that leaves RAM is refused"
    );

    let mut gpu = Virtio::start(&bench, GPU, 0);
    gpu.show(1, [64, 64], 0);
    crate::wait_for("the GPU's picture", || {
        screen().filter(|shown| *shown == (64, 0))
    });
    gpu.reset();
    crate::wait_for("the boot framebuffer", || {
        screen().filter(|shown| *shown == (800, 7))
    });
}

/// Returns the type of the reply to RESOURCE_CREATE_2D, without which EDK2's driver gives up.
fn create_surface(bench: &Bench, gpu: &mut Virtio<'_>) -> u32 {
    let request = bench.place(&[0x101_u32, 0, 0, 0, 0, 0, 9, 2, 640, 480]);
    let reply = bench.allocate(24);
    gpu.add(0, &[(request, 40, false), (reply, 24, true)]);
    assert_eq!(gpu.used(0), 24);
    bench.get(reply)
}

#[test]
fn firmwares_gpu_driver_is_turned_away_so_that_what_a_loader_draws_is_seen() {
    let bench = Bench::new();
    let screen = || {
        bench
            .hardware
            .screen
            .shown()
            .picture
            .map(|picture| (picture.rows().width, picture.rows().bytes[0]))
    };
    let pixels = bench.allocate(800 * 600 * 4);
    bench.set_framebuffer(pixels, [800, 600]);
    // Firmware tries each time that it connects its drivers.
    for colour in [7_u8, 8] {
        let mut firmware = Virtio::start_as_firmware(&bench, GPU);
        assert_eq!(create_surface(&bench, &mut firmware), 0x1200);
        firmware.show(1, [64, 64], 0);
        bench.put(pixels, &colour);
        assert_eq!(screen(), Some((800, colour)));
        firmware.reset();
        assert!(!bench.line_is_high(GPU));
    }

    // Like firmware's, Windows's display-only driver accepts none of the GPU's features.
    let mut driver = Virtio::start(&bench, GPU, 0);
    assert_eq!(screen(), Some((800, 8)));
    driver.show(1, [64, 64], 0);
    crate::wait_for("the GPU's picture", || {
        screen().filter(|shown| *shown == (64, 0))
    });
    bench.put(pixels, &9_u8);
    assert_eq!(screen(), Some((64, 0)), "the driver keeps the screen");
}

#[test]
fn firmware_that_has_no_boot_framebuffer_gets_the_gpu() {
    let bench = Bench::new();
    let mut firmware = Virtio::start_as_firmware(&bench, GPU);
    assert_eq!(create_surface(&bench, &mut firmware), 0x1100);
}

#[test]
fn the_clock_and_the_serial_port_identify_themselves_and_the_clock_lasts_a_restart() {
    let bench = Bench::new();
    let ids = |base: u64| {
        (0..8)
            .map(|index| bench.get::<u8>(base + 0xfe0 + 4 * index))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        ids(0x0900_0000),
        [0x11, 0x10, 0x14, 0, 0x0d, 0xf0, 0x05, 0xb1]
    );
    assert_eq!(
        ids(0x0901_0000),
        [0x31, 0x10, 0x04, 0, 0x0d, 0xf0, 0x05, 0xb1]
    );
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    assert!(u64::from(bench.get::<u32>(0x0901_0000)).abs_diff(now) < 600);
    bench.put(0x0901_0008, &1000_u32);
    assert!((1000..1600).contains(&bench.restart().get::<u32>(0x0901_0000)));
}

#[test]
fn the_power_button_is_an_edge_and_a_bit_that_reading_clears() {
    let bench = Bench::new();
    assert!(bench.board.press_power_button());
    assert_eq!([(); 2].map(|()| bench.get::<u32>(0x0908_0000)), [2, 0]);
    let signals = bench.wires.0.lock();
    assert!(signals.rises[&41] == 1 && signals.high_lines.is_empty());
}

#[test]
fn a_blue_screen_is_read_from_the_frame_objects_pages_with_no_command() {
    let bench = Bench::new();
    let mut gpu = Virtio::start(&bench, GPU, 0);
    let pages = bench.allocate(16 << 20);
    assert!(bench.hardware.gpu.blue_screen().is_none());
    gpu.ask_gpu(0, 0x101, &[2, 2, 1024, 768]);
    gpu.ask_gpu(0, 0x106, &[2, 1, pages.try_into().unwrap(), 0, 16 << 20, 0]);
    gpu.paint(3, 1, [64, 64], 0);
    bench.put(pages + 4 * (1024 * 768 - 1), &0x78d7_u32);
    let picture = bench.hardware.gpu.blue_screen().unwrap();
    assert_eq!(
        (picture.rows().width, picture.rows().bytes.last_chunk()),
        (1024, Some(&[0xd7, 0x78, 0, 0]))
    );
}
