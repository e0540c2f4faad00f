//! What firmware uses: flash, fw_cfg, the boot framebuffer, the clock and the power button.

use despina_test_support::eventually;

use crate::flash_driver::{VARIABLES, cfi};
use crate::fw_cfg_driver::fw_cfg;
use crate::virtio_driver::{Virtio, readable, virtio_gpu, writable};
use crate::{GPU, RAM, RAM_SIZE, TestMachine};

// The ARM64 board's small devices.
const SERIAL_PORT: u64 = 0x0900_0000;
const CLOCK: u64 = 0x0901_0000;
const POWER_EVENTS: u64 = 0x0908_0000;
const POWER_BUTTON_LINE: u32 = 41;

/// Where a PrimeCell device has its peripheral and cell ids.
const PRIMECELL_IDS: u64 = 0xfe0;
/// The PL031's register that sets the time.
const CLOCK_LOAD: u64 = CLOCK + 8;

/// The width and the first byte of the picture on the screen.
fn shown(machine: &TestMachine) -> Option<(u32, u8)> {
    let picture = machine.hardware.screen.shown().picture?;
    Some((picture.rows().width, picture.rows().bytes[0]))
}

#[test]
fn flash_follows_firmwares_sequences_and_is_memory_only_while_it_shows_data() {
    let machine = TestMachine::new();
    let block = VARIABLES + 0x4_0000;
    let send = |address, code: u32| machine.send_to_flash(address, code);
    let is_memory = || machine.requests().roms.contains(&VARIABLES);
    assert!(is_memory());
    send(block + 8, cfi::READ_IDENTIFIER);
    assert_eq!((is_memory(), machine.get::<u32>(block + 8)), (false, 0));
    send(block, cfi::ERASE_BLOCK);
    send(block, cfi::CONFIRM);
    send(VARIABLES, cfi::READ_STATUS);
    assert_eq!(machine.get::<u32>(VARIABLES), cfi::READY);
    send(VARIABLES, cfi::READ_ARRAY);
    assert!(is_memory());

    send(block + 128, cfi::PROGRAM_BUFFER);
    assert_eq!(machine.get::<u32>(block + 128), cfi::READY);
    send(block + 128, 32 - 1);
    for word in 0..32 {
        machine.put(block + 128 + 4 * word, &0x0102_03ff_u32);
    }
    for code in [cfi::CONFIRM, cfi::READ_STATUS, cfi::CLEAR_STATUS] {
        send(VARIABLES, code);
    }
    assert!(is_memory());
    send(block, cfi::PROGRAM_WORD);
    machine.put(block, b"word");
    let expected = [
        &b"word"[..],
        &[0xff; 124],
        &[0xff, 3, 2, 1].repeat(32),
        &vec![0xff; 0x4_0000 - 256],
        &[0],
    ]
    .concat();
    let file = std::fs::read(machine.path("vars.fd")).unwrap();
    assert!(file.len() == 64 << 20 && file[0x4_0000..=0x8_0000] == expected);

    machine.put(0, &0_u64);
    assert!(machine.get::<[u8; 8]>(0) == *b"firmware" && machine.requests().roms.contains(&0));
    assert_eq!(
        machine.restart().get::<[u8; 4]>(block),
        *b"word",
        "a restart goes back to data"
    );
}

#[test]
fn fw_cfg_reads_as_a_stream_and_refuses_what_is_not_ram() {
    let machine = TestMachine::new();
    let read = |key: u16| {
        machine.put(fw_cfg::SELECTOR, &key.to_be_bytes());
        [1, 2, 4]
            .map(|size| machine.bytes(fw_cfg::DATA, size))
            .concat()
    };
    assert_eq!(
        [fw_cfg::SIGNATURE, fw_cfg::FEATURES, 0x7777].map(read),
        [*b"QEMU\0\0\0", [3, 0, 0, 0, 0, 0, 0], [0; 7]]
    );
    let buffer = machine.place(&[1_u8; 8]);
    assert!(machine.dma(fw_cfg::SIGNATURE, fw_cfg::READ, buffer, 6));
    assert!(machine.get::<[u8; 8]>(buffer) == *b"QEMU\0\0\x01\x01");
    assert!(!machine.dma(fw_cfg::SIGNATURE, fw_cfg::READ, 0x1000, 4));
    assert!(!machine.dma(fw_cfg::SIGNATURE, fw_cfg::READ, RAM + RAM_SIZE - 2, 4));
    assert!(!machine.dma(fw_cfg::SIGNATURE, fw_cfg::WRITE, buffer, 4));
}

#[test]
fn disks_boot_before_the_cd_drives() {
    let order = String::from_utf8(TestMachine::new().files()["bootorder"].1.clone()).unwrap();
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
    let machine = TestMachine::new();
    let screen = || shown(&machine);
    let pixels = machine.allocate(800 * 600 * 4);
    assert_eq!(screen(), None);
    machine.set_framebuffer(pixels, [800, 600]);
    machine.put(pixels, &7_u8);
    machine.set_framebuffer(RAM + RAM_SIZE - 4096, [640, 480]);
    assert_eq!(
        screen(),
        Some((800, 7)),
        "a buffer that leaves RAM is refused"
    );

    let mut gpu = Virtio::start(&machine, GPU, 0);
    gpu.show(1, [64, 64], 0);
    eventually("the GPU's picture is shown", || screen() == Some((64, 0)));
    gpu.reset();
    eventually("the boot framebuffer is shown", || {
        screen() == Some((800, 7))
    });
}

/// Returns the type of the reply to RESOURCE_CREATE_2D, without which EDK2's driver gives up.
fn create_surface(machine: &TestMachine, gpu: &mut Virtio<'_>) -> u32 {
    let header = [virtio_gpu::RESOURCE_CREATE_2D, 0, 0, 0, 0, 0];
    let body = [9, virtio_gpu::B8G8R8X8, 640, 480];
    let request = machine.place(&[&header[..], &body].concat()[..]);
    let reply = machine.allocate(24);
    gpu.add(
        virtio_gpu::CONTROL_QUEUE,
        &[readable(request, 40), writable(reply, 24)],
    );
    assert_eq!(gpu.used(virtio_gpu::CONTROL_QUEUE), 24);
    machine.get(reply)
}

#[test]
fn firmwares_gpu_driver_is_turned_away_so_that_what_a_loader_draws_is_seen() {
    let machine = TestMachine::new();
    let screen = || shown(&machine);
    let pixels = machine.allocate(800 * 600 * 4);
    machine.set_framebuffer(pixels, [800, 600]);
    // Firmware tries each time that it connects its drivers.
    for colour in [7_u8, 8] {
        let mut firmware = Virtio::start_as_firmware(&machine, GPU);
        assert_eq!(
            create_surface(&machine, &mut firmware),
            virtio_gpu::ERR_UNSPEC
        );
        firmware.show(1, [64, 64], 0);
        machine.put(pixels, &colour);
        assert_eq!(screen(), Some((800, colour)));
        firmware.reset();
        assert!(!machine.line_is_high(GPU));
    }

    // Like firmware's, Windows's display-only driver accepts none of the GPU's features.
    let mut driver = Virtio::start(&machine, GPU, 0);
    assert_eq!(screen(), Some((800, 8)));
    driver.show(1, [64, 64], 0);
    eventually("the GPU's picture is shown", || screen() == Some((64, 0)));
    machine.put(pixels, &9_u8);
    assert_eq!(screen(), Some((64, 0)), "the driver keeps the screen");
}

#[test]
fn firmware_that_has_no_boot_framebuffer_gets_the_gpu() {
    let machine = TestMachine::new();
    let mut firmware = Virtio::start_as_firmware(&machine, GPU);
    assert_eq!(
        create_surface(&machine, &mut firmware),
        virtio_gpu::OK_NODATA
    );
}

#[test]
fn the_clock_and_the_serial_port_identify_themselves_and_the_clock_lasts_a_restart() {
    let machine = TestMachine::new();
    let ids = |base: u64| {
        (0..8)
            .map(|index| machine.get::<u8>(base + PRIMECELL_IDS + 4 * index))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        ids(SERIAL_PORT),
        [0x11, 0x10, 0x14, 0, 0x0d, 0xf0, 0x05, 0xb1]
    );
    assert_eq!(ids(CLOCK), [0x31, 0x10, 0x04, 0, 0x0d, 0xf0, 0x05, 0xb1]);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    assert!(u64::from(machine.get::<u32>(CLOCK)).abs_diff(now) < 600);
    machine.put(CLOCK_LOAD, &1000_u32);
    assert!((1000..1600).contains(&machine.restart().get::<u32>(CLOCK)));
}

#[test]
fn the_power_button_is_an_edge_and_a_bit_that_reading_clears() {
    let machine = TestMachine::new();
    assert!(machine.board.press_power_button());
    assert_eq!([(); 2].map(|()| machine.get::<u32>(POWER_EVENTS)), [2, 0]);
    let signals = machine.requests();
    assert!(signals.rises[&POWER_BUTTON_LINE] == 1 && signals.high_lines.is_empty());
}

#[test]
fn a_blue_screen_is_read_from_the_frame_objects_pages_with_no_command() {
    let machine = TestMachine::new();
    let mut gpu = Virtio::start(&machine, GPU, 0);
    let pages = machine.allocate(16 << 20);
    assert!(machine.hardware.gpu.blue_screen().is_none());
    gpu.control(
        virtio_gpu::RESOURCE_CREATE_2D,
        &[2, virtio_gpu::B8G8R8X8, 1024, 768],
    );
    gpu.control(
        virtio_gpu::RESOURCE_ATTACH_BACKING,
        &[2, 1, pages.try_into().unwrap(), 0, 16 << 20, 0],
    );
    gpu.paint(3, virtio_gpu::B8G8R8A8, [64, 64], 0);
    machine.put(pages + 4 * (1024 * 768 - 1), &0x78d7_u32);
    let picture = machine.hardware.gpu.blue_screen().unwrap();
    assert_eq!(
        (picture.rows().width, picture.rows().bytes.last_chunk()),
        (1024, Some(&[0xd7, 0x78, 0, 0]))
    );
}
